add_library(uctrace_model STATIC annotations.cc arguments.cc describe.cc names.cc text.cc xid.cc)
