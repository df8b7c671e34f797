uctrace_test(reading_test SOURCES reading_test.cc
             LIBRARIES uctrace_segment_builder uctrace_test_support)
add_dependencies(reading_test uctrace-ctl)

uctrace_mpi_program(inlined_crash programs/inlined_crash.c)
add_executable(static_ucx programs/static_ucx.c)
target_link_libraries(static_ucx PRIVATE :libucp.a :libuct.a :libucs.a :libucm.a m numa)
target_link_options(static_ucx PRIVATE
                    LINKER:--undefined=ucp_global_init,--undefined=uct_init,--undefined=ucs_init)
uctrace_test(real_job_test SOURCES bundle_test.cc doctor_test.cc real_job_test.cc
             LIBRARIES uctrace_test_support)
add_dependencies(real_job_test product inlined_crash static_ucx)

uctrace_mpi_program(ring_then_crash programs/ring_then_crash.c -Wno-stringop-overflow)
add_library(clock_ahead MODULE programs/clock_ahead.c)
set_target_properties(clock_ahead PROPERTIES C_VISIBILITY_PRESET default)
uctrace_test(clocks_test SOURCES clocks_test.cc
             LIBRARIES uctrace_segment_builder uctrace_test_support)
target_compile_definitions(clocks_test PRIVATE UCTRACE_CLOCK_AHEAD="$<TARGET_FILE:clock_ahead>")
add_dependencies(clocks_test product clock_ahead ring_then_crash)

uctrace_mpi_program(many_tags programs/many_tags.c)
uctrace_mpi_program(numbered_messages programs/numbered_messages.c)
uctrace_test(messages_test SOURCES messages_test.cc
             LIBRARIES uctrace_cli uctrace_history uctrace_test_support)
add_dependencies(messages_test product many_tags numbered_messages)

uctrace_mpi_program(sizes ${PROJECT_SOURCE_DIR}/examples/sizes.c -I${PROJECT_SOURCE_DIR}/recorder)
uctrace_test(top_and_diff_test SOURCES top_and_diff_test.cc LIBRARIES uctrace_daemon_fixture)
add_dependencies(top_and_diff_test puppet sizes uctrace-ctl)
