uctrace_mpi_program(across_nodes programs/across_nodes.c)
uctrace_mpi_program(two_rounds programs/two_rounds.c)
add_executable(stand_in_node programs/stand_in_node.cc)
target_compile_options(stand_in_node PRIVATE -O0)
target_link_libraries(stand_in_node PRIVATE uctrace_remote_proto)

uctrace_test(cluster_test SOURCES fetch_test.cc host_list_test.cc three_hosts_test.cc
             LIBRARIES uctrace_jobs uctrace_segment_builder uctrace_test_support)
add_dependencies(cluster_test product across_nodes clock_ahead stand_in_node two_rounds)
target_compile_definitions(cluster_test PRIVATE UCTRACE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                UCTRACE_CLOCK_AHEAD="$<TARGET_FILE:clock_ahead>")
