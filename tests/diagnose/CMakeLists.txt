add_library(uctrace_test_scenario STATIC scenario.cc)
target_compile_options(uctrace_test_scenario PRIVATE -O0)
target_compile_definitions(uctrace_test_scenario
                           PUBLIC UCTRACE_PROGRAMS_DIR="${CMAKE_CURRENT_SOURCE_DIR}/programs")
target_link_libraries(uctrace_test_scenario PUBLIC uctrace_test_support)
add_dependencies(uctrace_test_scenario product)

uctrace_test(observations_test SOURCES observations_test.cc LIBRARIES uctrace_test_scenario)
foreach(program imbalance leftovers pace surroundings types)
  uctrace_mpi_program(${program} programs/${program}.c)
  add_dependencies(observations_test ${program})
endforeach()

uctrace_test(verdicts_test SOURCES case.cc causes_test.cc fragile_test.cc long_runs_test.cc
                     relatives_test.cc verdicts_test.cc
             LIBRARIES uctrace_daemon_fixture uctrace_test_scenario)
target_compile_definitions(verdicts_test PRIVATE UCTRACE_STACKS="${PROJECT_BINARY_DIR}/stacks")
foreach(program collectives endings fragile long_runs messages processes)
  # GCC takes MPICH's MPI_STATUSES_IGNORE for an array without room.
  uctrace_mpi_program(verdict_${program} programs/${program}.c -Wno-stringop-overflow)
  add_dependencies(verdicts_test verdict_${program})
endforeach()

uctrace_mpi_program(verdict_exceptions programs/exceptions.cpp -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX -lstdc++)
uctrace_mpi_program(verdict_worlds programs/worlds.c)
add_dependencies(verdicts_test verdict_exceptions verdict_worlds)

uctrace_test(verdict_rules_test
             SOURCES lost_evidence_test.cc made_up_verdicts_test.cc property_test.cc
                     simulated_job.cc simulator.cc unreachable_test.cc
             LIBRARIES uctrace_made_up_job)
