find_package(spdlog REQUIRED)
pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-pull)
find_library(UCTRACE_GRPC_REFLECTION grpc++_reflection HINTS ${GRPC_LIBDIR} REQUIRED)

# The rules that need neither sockets nor processes.
add_library(uctrace_daemon_rules STATIC admission.cc death_journal.cc oom_counter.cc
                                        registration.cc stall.cc)
target_link_libraries(uctrace_daemon_rules PUBLIC uctrace_os uctrace_reader)

add_library(uctrace_daemon_hardware STATIC worker/hardware.cc)
target_link_libraries(uctrace_daemon_hardware PUBLIC uctrace_os uctrace_proto uctrace_store)
target_compile_options(uctrace_daemon_hardware PRIVATE -Og)

add_library(uctrace_daemon_reader STATIC remote/frames.cc remote/reader.cc remote/shelf.cc)
target_link_libraries(uctrace_daemon_reader PUBLIC uctrace_os uctrace_remote_proto fmt::fmt)
target_compile_options(uctrace_daemon_reader PRIVATE -Og)
add_executable(uctraced-reader remote/reader_main.cc)
target_link_libraries(uctraced-reader PRIVATE uctrace_daemon_reader)
set_target_properties(uctraced-reader PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                 ${PROJECT_BINARY_DIR}/libexec/uctrace)

add_executable(uctraced
  ager.cc
  config.cc
  connections.cc
  death_watch.cc
  describe.cc
  dump_order.cc
  dump_queue.cc
  event_loop.cc
  log.cc
  main.cc
  metrics.cc
  node.cc
  node_ends.cc
  node_requests.cc
  node_samples.cc
  nvml/check.cc
  nvml/helper.cc
  nvml/helper_process.cc
  nvml/inquiry.cc
  nvml/watch.cc
  probe.cc
  remote/archive.cc
  remote/identity.cc
  remote/readers.cc
  remote/remote_access.cc
  remote/server.cc
  remote/tcp_listener.cc
  runs.cc
  segment.cc
  service.cc
  strays.cc
  systemd.cc
  tracer.cc
  work_path.cc
  worker/drainer.cc
  worker/blocked_call.cc
  worker/dump.cc
  worker/live_stacks.cc
  worker/placement.cc
  worker/thread_capture.cc
  worker/traced_process.cc
  worker/worker.cc
  worker_process.cc
)
target_link_libraries(uctraced PRIVATE uctrace_aging uctrace_config uctrace_daemon_rules
                                       uctrace_remote_proto uctrace_symbols spdlog::spdlog
                                       ${UCTRACE_GRPC_REFLECTION}
                                       PkgConfig::PROMETHEUS PkgConfig::SYSTEMD)
target_link_libraries(uctraced PRIVATE uctrace_daemon_hardware uctrace_daemon_reader)
add_dependencies(uctraced uctraced-reader)
# The time goes to the libraries above and to the kernel, so more would only slow the build.
target_compile_options(uctraced PRIVATE -Og)

if(UCTRACE_NVML_INCLUDE)
  add_library(uctrace_daemon_nvml OBJECT nvml/device.cc nvml/driver.cc nvml/library.cc)
  target_link_libraries(uctrace_daemon_nvml PRIVATE uctrace_nvml_header ${CMAKE_DL_LIBS})
else()
  add_library(uctrace_daemon_nvml OBJECT nvml/no_driver.cc)
endif()
target_link_libraries(uctrace_daemon_nvml PRIVATE uctrace_proto)
target_compile_options(uctrace_daemon_nvml PRIVATE -Og)
target_link_libraries(uctraced PRIVATE uctrace_daemon_nvml)
