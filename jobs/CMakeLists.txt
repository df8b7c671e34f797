find_library(UCTRACE_ARCHIVE archive REQUIRED)
find_path(ARCHIVE_INCLUDE_DIR archive.h REQUIRED)

add_library(uctrace_history STATIC history/job_history.cc history/merged_history.cc)
target_link_libraries(uctrace_history PUBLIC uctrace_analysis uctrace_store)

add_library(uctrace_jobs STATIC
  jobs.cc node_settings.cc observer.cc processes.cc scoped_directory.cc waiting_tables.cc
  local/bundle_file.cc local/daemon_client.cc local/daemons.cc local/live_jobs.cc local/run_jobs.cc local/this_node.cc
  nodes/access.cc nodes/cluster.cc nodes/host_list.cc nodes/incoming_dump.cc nodes/job_search.cc
  nodes/node_client.cc nodes/remote_job.cc nodes/transfer.cc
  site/listing.cc site/rows.cc site/tally.cc
  slurm/controller.cc slurm/job_nodes.cc slurm/notes.cc slurm/tool.cc)
target_link_libraries(uctrace_jobs PUBLIC uctrace_history uctrace_config uctrace_remote_proto
                                          uctrace_symbols ${UCTRACE_ARCHIVE})
target_include_directories(uctrace_jobs SYSTEM PUBLIC ${ARCHIVE_INCLUDE_DIR})
target_compile_options(uctrace_jobs PRIVATE -Og)  # The time goes to the store and to waiting.
