# `cmake --install`. It leaves /etc alone: the package puts the example settings there.
include(GNUInstallDirs)

install(TARGETS holdfast)
install(FILES conf/package/holdfast.conf DESTINATION lib/sysusers.d)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md Dockerfile DESTINATION ${CMAKE_INSTALL_DOCDIR})
# In the same places as in the repository, so that the pages' links hold.
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
foreach(folder acceptance conformance differential faults fuzz torture)
  install(FILES tests/${folder}/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR}/tests/${folder})
endforeach()
# The program contains these libraries, so their licences go with it.
install(DIRECTORY gateway/ui/assets/third_party DESTINATION ${CMAKE_INSTALL_DOCDIR}
        FILES_MATCHING PATTERN *.txt PATTERN *.md)
install(DIRECTORY conf/examples DESTINATION ${CMAKE_INSTALL_DOCDIR}/conf)

# These are made while installing, since --prefix is not known earlier and the program prints most.
install(CODE "
  set(program \"$<TARGET_FILE:holdfast>\")
  set(examples \"${PROJECT_SOURCE_DIR}/conf/examples\")
  set(bin \"${CMAKE_INSTALL_BINDIR}\")
  set(man \"${CMAKE_INSTALL_MANDIR}\")
  set(share \"${CMAKE_INSTALL_DATADIR}\")")
install(CODE [[
  function(install_text path text)
    cmake_path(ABSOLUTE_PATH path BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
    message(STATUS "Installing: $ENV{DESTDIR}${path}")
    file(WRITE "$ENV{DESTDIR}${path}" "${text}")
    file(CHMOD "$ENV{DESTDIR}${path}" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
    set(CMAKE_INSTALL_MANIFEST_FILES ${CMAKE_INSTALL_MANIFEST_FILES} "${path}" PARENT_SCOPE)
  endfunction()

  macro(install_printed path)
    execute_process(COMMAND "${program}" ${ARGN} OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
    install_text("${path}" "${text}")
  endmacro()

  install_printed("${man}/man1/holdfast.1" manual)
  install_printed("${share}/bash-completion/completions/holdfast" completion bash)
  install_printed("${share}/fish/vendor_completions.d/holdfast.fish" completion fish)
  install_printed("${share}/zsh/vendor-completions/_holdfast" completion zsh)

  cmake_path(ABSOLUTE_PATH bin BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
  foreach(unit holdfast.service holdfast-proxy.service)
    file(READ "${examples}/${unit}" text)
    string(REPLACE "/usr/bin/holdfast" "${bin}/holdfast" text "${text}")
    install_text("lib/systemd/system/${unit}" "${text}")
  endforeach()
]])
