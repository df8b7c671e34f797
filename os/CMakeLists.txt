# Linux facilities that uctraced and uctrace-ctl share.
add_library(uctrace_os STATIC credentials.cc fd.cc process_handle.cc replace_file.cc
                              spawn.cc unix_socket.cc)
target_link_libraries(uctrace_os PUBLIC fmt::fmt)
