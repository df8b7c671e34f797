add_test(NAME Slurm.RunsJobsWithTheGlueAndWithoutRoot
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${PROJECT_BINARY_DIR})
set_tests_properties(Slurm.RunsJobsWithTheGlueAndWithoutRoot
                     PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300 COST 60)

add_test(NAME Slurm.TellsASiteWhatFailedAndEndsADeadlock
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/site ${PROJECT_BINARY_DIR})
set_tests_properties(Slurm.TellsASiteWhatFailedAndEndsADeadlock
                     PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300 COST 40)
