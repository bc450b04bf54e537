if(NOT KM_OS STREQUAL "darwin")
  km_fail("Metal kernels build only for macOS" "choose another KERNMILL_BACKEND")
endif()
enable_language(OBJC OBJCXX)
set(KM_BACKEND_LINK_FLAGS -framework Metal -framework Foundation)
find_program(KERNMILL_XCRUN NAMES xcrun)
execute_process(COMMAND "${KERNMILL_XCRUN}" -sdk macosx metal --version
                RESULT_VARIABLE km_status OUTPUT_QUIET ERROR_QUIET)
if(NOT km_status EQUAL 0)
  km_fail("`xcrun metal` does not run"
          "install Xcode 26, then run `xcodebuild -downloadComponent MetalToolchain`")
endif()

# Links the shaders into one library, and embeds that in <id>_metallib.h.
function(km_add_shaders target id files includes inputs)
  km_source_paths(includes -I "${includes}")
  km_arguments(includes "${includes}")
  km_arguments(inputs "${inputs}")
  set(objects "")
  foreach(file IN LISTS files)
    km_unit(unit "${file}" metal)
    get_filename_component(name "${unit}" NAME)
    add_custom_command(
      OUTPUT "${unit}.air"
      COMMAND "${KERNMILL_XCRUN}" -sdk macosx metal -std=metal4.0 -O2 ${includes}
              -c "${unit}" -o "${unit}.air"
      DEPENDS "${unit}" ${inputs} COMMENT "Building Metal shader ${name}" VERBATIM)
    list(APPEND objects "${unit}.air")
  endforeach()
  set(header "${KM_WORK}/include/${id}_metallib.h")
  add_custom_command(
    OUTPUT "${header}"
    COMMAND "${KERNMILL_XCRUN}" -sdk macosx metallib ${objects} -o "${KM_WORK}/${id}.metallib"
    COMMAND "${CMAKE_COMMAND}" "-DID=${id}" "-DLIBRARY=${KM_WORK}/${id}.metallib"
            "-DHEADER=${header}" -P "${KM_MODULES}/embed_metallib.cmake"
    DEPENDS ${objects} COMMENT "Embedding the Metal library" VERBATIM)
  add_custom_target(${target}_shaders DEPENDS "${header}")
  add_dependencies(${target} ${target}_shaders)
  target_include_directories(${target} PRIVATE "${KM_WORK}/include")
  target_compile_definitions(${target} PRIVATE "EMBEDDED_METALLIB_HEADER=\"${id}_metallib.h\""
                                               EMBEDDED_METALLIB_NAMESPACE=${id}_metal)
endfunction()
