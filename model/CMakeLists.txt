add_library(uctrace_model STATIC annotations.cc arguments.cc describe.cc gpu_text.cc libraries.cc
                                 names.cc text.cc xid.cc)
