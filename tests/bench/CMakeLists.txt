add_subdirectory(agent)
add_subdirectory(diagnose)
add_subdirectory(trace)
add_subdirectory(report)
