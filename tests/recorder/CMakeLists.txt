# Optimised, unlike the tests, because it has to outrun the reader.
add_library(numbered_writer STATIC numbered_writer.cc)
target_link_libraries(numbered_writer PUBLIC uctrace_reader)

uctrace_test(recorder_test
             SOURCES late_operations_test.cc packing_test.cc reader_test.cc settings_test.cc writer_test.cc
             LIBRARIES numbered_writer uctrace_segment_builder uctrace_test_support)

add_executable(print_job print_job.cc)
target_link_libraries(print_job PRIVATE uctrace_writer)
add_dependencies(recorder_test print_job)
