find_package(spdlog REQUIRED)
pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)
find_library(UCTRACE_SYSTEMD libsystemd.so.0 REQUIRED)
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-pull)
find_library(UCTRACE_GRPC_REFLECTION grpc++_reflection HINTS ${GRPC_LIBDIR} REQUIRED)

add_library(uctrace_daemon_reader STATIC api/reader.cc api/dump_index.cc)
target_link_libraries(uctrace_daemon_reader PUBLIC uctrace_os uctrace_remote_proto fmt::fmt)
add_executable(uctraced-reader api/reader_main.cc)
target_link_libraries(uctraced-reader PRIVATE uctrace_daemon_reader)
set_target_properties(uctraced-reader PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                 ${PROJECT_BINARY_DIR}/libexec/uctrace)

# What needs neither a daemon nor a worker, and is tested by itself.
add_library(uctrace_daemon_rules STATIC dump/hardware.cc dump/ports.cc
                                        watch/admission.cc watch/death_journal.cc
                                        watch/oom_counter.cc watch/registration.cc watch/stall.cc)
target_link_libraries(uctrace_daemon_rules PUBLIC uctrace_os uctrace_variables)

add_executable(uctraced
  event_loop.cc main.cc
  api/archive.cc api/identity.cc api/local_calls.cc api/readers.cc api/remote_access.cc
  api/server.cc api/service.cc api/tcp_listener.cc
  dump/ager.cc dump/blocked_call.cc dump/describe.cc dump/dump.cc dump/dump_order.cc
  dump/dump_queue.cc dump/live_stacks.cc dump/placement.cc dump/task.cc dump/thread_capture.cc
  dump/worker.cc dump/worker_process.cc
  gpu/check.cc gpu/helper.cc gpu/helper_process.cc gpu/inquiry.cc gpu/news.cc gpu/watch.cc
  host/config.cc host/log.cc host/metrics.cc host/systemd.cc host/work_path.cc
  trace/drainer.cc trace/traced_process.cc trace/tracer.cc
  verdicts/announce.cc verdicts/errands.cc verdicts/history.cc verdicts/judge.cc
  watch/connections.cc watch/death_watch.cc watch/followed_job.cc watch/node_verdicts.cc
  watch/node.cc watch/node_ends.cc watch/node_requests.cc
  watch/node_samples.cc watch/probe.cc watch/process_root.cc watch/runs.cc watch/segment.cc
  watch/unregistered_segments.cc)
target_link_libraries(uctraced PRIVATE
  uctrace_aging uctrace_config uctrace_daemon_reader uctrace_daemon_rules uctrace_symbols
  spdlog::spdlog ${UCTRACE_GRPC_REFLECTION} PkgConfig::PROMETHEUS PkgConfig::SQLITE ${UCTRACE_SYSTEMD})
add_dependencies(uctraced uctraced-reader)

if(UCTRACE_NVML_INCLUDE)
  target_sources(uctraced PRIVATE gpu/device.cc gpu/driver.cc gpu/library.cc)
  target_link_libraries(uctraced PRIVATE uctrace_nvml_header ${CMAKE_DL_LIBS})
else()
  target_sources(uctraced PRIVATE gpu/no_driver.cc)
endif()
