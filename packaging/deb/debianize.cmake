# Gives CPack's staged tree Debian's habits.

set(usr "${CPACK_TEMPORARY_DIRECTORY}/usr")
file(RENAME "${usr}/share/zsh/site-functions" "${usr}/share/zsh/vendor-completions")

file(GLOB_RECURSE pages "${usr}/share/man/*")
execute_process(COMMAND gzip -9n ${pages} COMMAND_ERROR_IS_FATAL ANY)
