find_package(spdlog REQUIRED)
pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-pull)
find_library(UCTRACE_GRPC_REFLECTION grpc++_reflection HINTS ${GRPC_LIBDIR} REQUIRED)

# The rules that need neither sockets nor processes.
add_library(uctrace_daemon_rules STATIC watch/admission.cc watch/death_journal.cc watch/oom_counter.cc
                                        watch/registration.cc watch/stall.cc)
target_link_libraries(uctrace_daemon_rules PUBLIC uctrace_os uctrace_reader)

add_library(uctrace_daemon_hardware STATIC dump/hardware.cc)
target_link_libraries(uctrace_daemon_hardware PUBLIC uctrace_os uctrace_proto uctrace_store)
target_compile_options(uctrace_daemon_hardware PRIVATE -Og)

add_library(uctrace_daemon_reader STATIC api/reader.cc api/dump_index.cc)
target_link_libraries(uctrace_daemon_reader PUBLIC uctrace_os uctrace_remote_proto fmt::fmt)
target_compile_options(uctrace_daemon_reader PRIVATE -Og)
add_executable(uctraced-reader api/reader_main.cc)
target_link_libraries(uctraced-reader PRIVATE uctrace_daemon_reader)
set_target_properties(uctraced-reader PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                 ${PROJECT_BINARY_DIR}/libexec/uctrace)

add_executable(uctraced
  event_loop.cc main.cc
  api/archive.cc api/identity.cc api/local_calls.cc api/readers.cc api/remote_access.cc
  api/server.cc api/service.cc api/tcp_listener.cc
  dump/ager.cc dump/blocked_call.cc dump/describe.cc dump/dump.cc dump/dump_order.cc
  dump/dump_queue.cc dump/live_stacks.cc dump/placement.cc dump/thread_capture.cc dump/worker.cc
  dump/worker_process.cc
  gpu/check.cc gpu/helper.cc gpu/helper_process.cc gpu/inquiry.cc gpu/watch.cc
  host/config.cc host/log.cc host/metrics.cc host/systemd.cc host/work_path.cc
  trace/drainer.cc trace/traced_process.cc trace/tracer.cc
  watch/connections.cc watch/death_watch.cc watch/node.cc watch/node_ends.cc watch/node_requests.cc
  watch/node_samples.cc watch/probe.cc watch/process_root.cc watch/runs.cc watch/segment.cc
  watch/unregistered_segments.cc)
target_link_libraries(uctraced PRIVATE uctrace_aging uctrace_config uctrace_daemon_rules
                                       uctrace_remote_proto uctrace_symbols spdlog::spdlog
                                       ${UCTRACE_GRPC_REFLECTION}
                                       PkgConfig::PROMETHEUS PkgConfig::SYSTEMD)
target_link_libraries(uctraced PRIVATE uctrace_daemon_hardware uctrace_daemon_reader)
add_dependencies(uctraced uctraced-reader)
# The time goes to the libraries above and to the kernel, so more would only slow the build.
target_compile_options(uctraced PRIVATE -Og)

if(UCTRACE_NVML_INCLUDE)
  add_library(uctrace_daemon_nvml OBJECT gpu/device.cc gpu/driver.cc gpu/library.cc)
  target_link_libraries(uctrace_daemon_nvml PRIVATE uctrace_nvml_header ${CMAKE_DL_LIBS})
else()
  add_library(uctrace_daemon_nvml OBJECT gpu/no_driver.cc)
endif()
target_link_libraries(uctrace_daemon_nvml PRIVATE uctrace_proto)
target_compile_options(uctrace_daemon_nvml PRIVATE -Og)
target_link_libraries(uctraced PRIVATE uctrace_daemon_nvml)
