find_package(spdlog REQUIRED)

# The rules that need neither sockets nor processes.
add_library(uctrace_daemon_rules STATIC oom_counter.cc stall.cc)
target_link_libraries(uctrace_daemon_rules PUBLIC uctrace_os uctrace_reader)

add_executable(uctraced
  death_watch.cc
  describe.cc
  dump_queue.cc
  event_loop.cc
  main.cc
  node.cc
  node_requests.cc
  probe.cc
  runs.cc
  segment.cc
  service.cc
  worker/dump.cc
  worker/live_stacks.cc
  worker/thread_capture.cc
  worker/worker.cc
)
target_link_libraries(uctraced PRIVATE uctrace_daemon_rules uctrace_proto uctrace_store
                                       uctrace_aging uctrace_symbols spdlog::spdlog)
# The time goes to the libraries above and to the kernel, so more would only slow the build.
target_compile_options(uctraced PRIVATE -Og)
