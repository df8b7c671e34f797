uctrace_mpi_program(ending programs/ending.c)
uctrace_test(e2e_test
             SOURCES bad_input_test.cc death_test.cc ending_job.cc lammps_test.cc survival_test.cc
             LIBRARIES uctrace_test_support)
add_dependencies(e2e_test ending product)
