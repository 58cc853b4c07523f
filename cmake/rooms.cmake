# The generated sources alone, which is all that the linters need built.
add_custom_target(holdfast_generated)

# holdfast_room(FOLDER [USES room...] [LINKS library...])
#
# Makes one static library, named holdfast_<last part of FOLDER>, from every .cc and .proto file
# under FOLDER. USES lists the rooms that it may include; the lint step holds the sources to it.
function(holdfast_room folder)
  cmake_parse_arguments(ARG "" "" "USES;LINKS" ${ARGN})
  get_filename_component(room ${folder} NAME)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${folder}/*.cc)
  file(GLOB_RECURSE protos CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${folder}/*.proto)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  list(TRANSFORM ARG_USES PREPEND holdfast_)
  if(NOT sources AND NOT protos)
    add_library(holdfast_${room} INTERFACE)
    target_link_libraries(holdfast_${room} INTERFACE ${ARG_USES} ${ARG_LINKS})
    return()
  endif()
  foreach(proto ${protos})
    string(REGEX REPLACE "\\.proto$" ".pb" stem ${HOLDFAST_GENERATED}/${proto})
    add_custom_command(
      OUTPUT ${stem}.cc ${stem}.h
      COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${HOLDFAST_GENERATED}
              ${PROJECT_SOURCE_DIR}/${proto}
      DEPENDS ${proto}
      VERBATIM)
    list(APPEND generated ${stem}.cc ${stem}.h)
  endforeach()
  add_library(holdfast_${room} STATIC ${sources} ${generated})
  # GCC takes the files of a folder for headers, in which a type local to the file would be a fault.
  target_compile_options(holdfast_${room} PRIVATE -Wall -Wextra -Werror -Wno-subobject-linkage)
  if(generated)
    set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS -w)
    add_custom_target(holdfast_${room}_generated DEPENDS ${generated})
    add_dependencies(holdfast_${room} holdfast_${room}_generated)
    add_dependencies(holdfast_generated holdfast_${room}_generated)
  endif()
  target_link_libraries(holdfast_${room} PUBLIC ${ARG_USES} ${ARG_LINKS})
endfunction()
