add_library(uctrace_model STATIC annotations.cc arguments.cc describe.cc fact_table.cc gpu_text.cc
                                 libraries.cc messages.cc names.cc text.cc xid.cc)
