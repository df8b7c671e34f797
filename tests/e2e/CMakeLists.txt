uctrace_mpi_program(ending programs/ending.c)
uctrace_test(e2e_test
             SOURCES bad_input_test.cc death_test.cc ending_job.cc lammps_test.cc survival_test.cc
             LIBRARIES uctrace_test_support)
add_dependencies(e2e_test ending product)

uctrace_test(applications_test SOURCES applications_test.cc
             LIBRARIES uctrace_daemon_fixture uctrace_test_scenario)
target_compile_definitions(applications_test PRIVATE UCTRACE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
