# Linux facilities that uctraced and uctrace-ctl share.
add_library(uctrace_os STATIC
  channel.cc credentials.cc deadline.cc draft.cc fd.cc helper.cc hook.cc output_file.cc process_handle.cc
  process_usage.cc replace_file.cc spawn.cc unix_socket.cc)
target_link_libraries(uctrace_os PUBLIC uctrace_model fmt::fmt)
target_include_directories(uctrace_os SYSTEM PUBLIC ${MSGPACK_INCLUDE_DIR})
