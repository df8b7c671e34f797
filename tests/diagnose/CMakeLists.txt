add_library(uctrace_test_scenario STATIC scenario.cc)
target_compile_options(uctrace_test_scenario PRIVATE -O0)
target_compile_definitions(uctrace_test_scenario
                           PRIVATE UCTRACE_PROGRAMS_DIR="${CMAKE_CURRENT_SOURCE_DIR}/programs")
target_link_libraries(uctrace_test_scenario PUBLIC uctrace_test_support)
add_dependencies(uctrace_test_scenario product)

uctrace_test(observations_test SOURCES observations_test.cc LIBRARIES uctrace_test_scenario)
foreach(program imbalance leftovers surroundings)
  uctrace_mpi_program(${program} programs/${program}.c)
  add_dependencies(observations_test ${program})
endforeach()
