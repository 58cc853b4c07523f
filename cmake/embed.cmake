# holdfast_embed(TARGET FOLDER)
#
# Builds the files under FOLDER into TARGET, as gateway::UiFiles(). This same file, run as a script,
# writes the source.
if(NOT CMAKE_SCRIPT_MODE_FILE)
  function(holdfast_embed target folder)
    file(GLOB_RECURSE files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*)
    set(source ${HOLDFAST_GENERATED}/${folder}.cc)
    add_custom_command(
      OUTPUT ${source}
      COMMAND ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/${folder} -DSOURCE=${source}
              -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      DEPENDS ${files} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      VERBATIM)
    target_sources(${target} PRIVATE ${source})
  endfunction()
  return()
endif()

file(GLOB_RECURSE names RELATIVE ${FOLDER} ${FOLDER}/*)
foreach(name ${names})
  file(READ ${FOLDER}/${name} hex HEX)
  file(SIZE ${FOLDER}/${name} size)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND rows "      {\"${name}\", {\"${escaped}\", ${size}}},\n")
endforeach()
file(WRITE ${SOURCE} "#include \"gateway/ui/files.h\"

std::span<const holdfast::gateway::UiFile> holdfast::gateway::UiFiles() {
  static constexpr UiFile kFiles[] = {
${rows}  };
  return kFiles;
}
")
