uctrace_mpi_program(tour programs/tour.c -Wno-stringop-overflow)

uctrace_test(export_test
             SOURCES made_up_test.cc output_test.cc perfetto_reader.cc readers.cc real_job_test.cc
             LIBRARIES uctrace_export uctrace_made_up_job uctrace_test_support)
target_compile_definitions(export_test PRIVATE UCTRACE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_dependencies(export_test product tour)
