add_library(uctrace_test_support STATIC command.cc files.cc isolated_test.cc mpi.cc product.cc)
target_compile_options(uctrace_test_support PRIVATE -O0)
target_compile_definitions(uctrace_test_support PRIVATE UCTRACE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                        UCTRACE_BINARY_DIR="${PROJECT_BINARY_DIR}")
target_link_libraries(uctrace_test_support PUBLIC GTest::gtest nlohmann_json::nlohmann_json)

add_library(uctrace_segment_builder STATIC annotated_rank.cc sample_rank.cc segment_builder.cc)
target_link_libraries(uctrace_segment_builder PUBLIC uctrace_store)

# Each has a compiler called mpicc.<name>, and an entry in AllMpis().
set(UCTRACE_TEST_MPIS openmpi mpich CACHE INTERNAL "")
foreach(mpi ${UCTRACE_TEST_MPIS})
  find_program(UCTRACE_MPICC_${mpi} mpicc.${mpi} REQUIRED)
  file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${mpi})
endforeach()

# uctrace_mpi_program(NAME SOURCE [FLAGS...]): a C program built for every MPI, which tests find
# with Mpi::Program("NAME"). The target is called NAME.
function(uctrace_mpi_program name source)
  cmake_path(ABSOLUTE_PATH source)
  foreach(mpi ${UCTRACE_TEST_MPIS})
    set(output ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${mpi}/${name})
    add_custom_command(
      OUTPUT ${output}
      COMMAND ${UCTRACE_MPICC_${mpi}} -g -O0 -pthread -I${PROJECT_SOURCE_DIR} -MMD -MF ${output}.d
              ${source} -o ${output} ${ARGN}
      DEPENDS ${source}
      DEPFILE ${output}.d
      COMMENT "Building ${name} for ${mpi}"
      VERBATIM)
    list(APPEND outputs ${output})
  endforeach()
  add_custom_target(${name} ALL DEPENDS ${outputs})
endfunction()

uctrace_mpi_program(uses_ucx programs/uses_ucx.c)
uctrace_test(support_test SOURCES support_test.cc LIBRARIES uctrace_test_support)
add_dependencies(support_test uses_ucx)
