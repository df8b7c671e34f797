# A job in the formats of other programs. `export` is a keyword, so the namespace is `exports`.
add_library(uctrace_export INTERFACE)
target_link_libraries(uctrace_export INTERFACE uctrace_analysis uctrace_os)
