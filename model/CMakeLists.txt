add_library(uctrace_model STATIC arguments.cc describe.cc names.cc text.cc xid.cc)
