# The tests compile the tours themselves, in each way that the header must work.
add_executable(marks programs/marks.c)
target_include_directories(marks PRIVATE ${PROJECT_BINARY_DIR}/include)
target_compile_options(marks PRIVATE -g -O0)
target_link_libraries(marks PRIVATE Threads::Threads m)
uctrace_mpi_program(annotated_ranks programs/annotated_ranks.c)

uctrace_test(annotations_test SOURCES programs_test.cc LIBRARIES uctrace_test_support)
target_compile_definitions(
  annotations_test PRIVATE UCTRACE_PROGRAMS="${CMAKE_CURRENT_SOURCE_DIR}/programs"
                           UCTRACE_INCLUDE="${PROJECT_BINARY_DIR}/include")
add_dependencies(annotations_test marks annotated_ranks product)

uctrace_test(annotation_rules_test SOURCES rules_test.cc LIBRARIES uctrace_analysis
                                                                   uctrace_segment_builder)
