# Collects what `cmake --install` is to do, as calls of the functions in installer.cmake.

function(km_install command)
  set(line "${command}(")
  math(EXPR last "${ARGC} - 1")
  foreach(i RANGE 1 ${last})
    string(APPEND line " [=====[${ARGV${i}}]=====]")
  endforeach()
  set_property(GLOBAL APPEND_STRING PROPERTY km_install "${line})\n")
endfunction()

# kernmill_files(FOR group FROM folder [TO folder] [AS name] FILES names...)
# The group is `variants`, `python-only` (variants with no library), `wheel`, or `top`.
function(kernmill_files)
  cmake_parse_arguments(arg "" "FOR;FROM;TO;AS" "FILES" ${ARGN})
  set(KM_SOURCE "${KM_ORIGIN}")
  km_source_paths(from "" "${arg_FROM}")
  set(pairs "")
  foreach(name IN LISTS arg_FILES)
    set(to "${name}")
    if(DEFINED arg_AS)
      set(to "${arg_AS}")
    endif()
    if(DEFINED arg_TO)
      string(PREPEND to "${arg_TO}/")
    endif()
    list(APPEND pairs "${from}/${name}" "${to}")
  endforeach()
  set_property(GLOBAL APPEND PROPERTY km_files_${arg_FOR} ${pairs})
endfunction()

# `target` is empty for the library of a build.toml. `path` starts at the install prefix.
function(km_record_binary target path file)
  set_property(GLOBAL APPEND PROPERTY km_recorded "${TEXT}${target}" "${path}" "${file}")
endfunction()

function(km_record_skip target why)
  km_quote(target "${target}")
  km_quote(why "${why}")
  set_property(GLOBAL APPEND_STRING PROPERTY km_skips ", ${target}: ${why}")
endfunction()

# Like torch211-cu128-x86_64-windows-py312.
function(km_wheel_folder out)
  km_compute_name(name)
  if(KM_ID)
    km_variant_name(name)
  else()
    if(KM_TORCH)
      km_compact(number ${KM_TORCH})
      string(PREPEND name "torch${number}-")
    endif()
    string(APPEND name "-${KM_CPU}-${KM_OS}")
  endif()
  get_property(full_python GLOBAL PROPERTY km_full_python)
  if(full_python)
    string(APPEND name "-py${KM_PYTHON_TAG}")
  endif()
  set(${out} ${name} PARENT_SCOPE)
endfunction()

# What `kernmill wheel --prebuilt` must know, but for the binaries' digests.
function(km_receipt out)
  get_property(archs GLOBAL PROPERTY km_all_archs)
  get_property(skips GLOBAL PROPERTY km_skips)
  list(REMOVE_DUPLICATES archs)
  km_json_list(archs "${archs}")
  string(REGEX REPLACE "^, " "" skips "${skips}")
  km_quote(project "${KM_PROJECT_NAME}")
  set(language C)
  if(CMAKE_CXX_COMPILER_LOADED)
    set(language CXX)
  endif()
  set(${out} "  \"format\": 1,
  \"project\": ${project},
  \"sources\": \"${KM_PROJECT_DIGEST}\",
  \"os\": \"${KM_OS}\",
  \"cpu\": \"${KM_CPU}\",
  \"macos\": \"${CMAKE_OSX_DEPLOYMENT_TARGET}\",
  \"backend\": \"${KM_BACKEND}\",
  \"compute\": \"${KM_COMPUTE}\",
  \"torch\": \"${KM_TORCH}\",
  \"tvm-ffi\": \"${KM_TVM_FFI}\",
  \"python\": \"${KM_PYTHON}\",
  \"compiler\": \"${CMAKE_${language}_COMPILER_ID} ${CMAKE_${language}_COMPILER_VERSION}\",
  \"archs\": ${archs},
  \"skipped\": {${skips}}" PARENT_SCOPE)
endfunction()

function(km_add_install)
  set(script "include([=====[${KM_MODULES}/installer.cmake]=====])\n")
  foreach(group variants python-only wheel top)
    get_property(pairs GLOBAL PROPERTY km_files_${group})
    string(APPEND script "set(files_${group} [=====[${pairs}]=====])\n")
  endforeach()

  get_property(files GLOBAL PROPERTY km_target_files)
  get_property(names GLOBAL PROPERTY km_target_names)
  get_property(binaries GLOBAL PROPERTY km_binaries)
  if(binaries)
    km_wheel_folder(name)
  elseif(KM_PROJECT_NEEDS AND NOT KM_BACKEND IN_LIST KM_PROJECT_PYTHON_ONLY)
    km_fail("no target is built for ${KM_BACKEND}"
            "remove the causes above, or choose another KERNMILL_BACKEND")
  else()
    set(name any)
  endif()
  get_property(package GLOBAL PROPERTY km_files_wheel)
  if(files OR package)
    set(folder ${name})
    if(KM_ID)
      string(APPEND folder .targets)
    else()
      set(KERNMILL_VARIANT ${name} CACHE INTERNAL "")
      message(STATUS "Variant: ${name}")
    endif()
    km_install(km_install_wheel_files ${folder} "${files}")
    foreach(target IN LISTS names)
      list(POP_FRONT files file path)
      km_record_binary("${target}" "${folder}/${path}" "${file}")
    endforeach()
  endif()
  if(binaries)
    km_receipt(receipt)
    get_property(recorded GLOBAL PROPERTY km_recorded)
    km_install(km_install_receipt ${name} "${receipt}" "${recorded}")
  endif()

  get_property(calls GLOBAL PROPERTY km_install)
  km_write("${KM_WORK}/kernmill_install.cmake" "${script}${calls}km_install_top()\n")
  install(SCRIPT "${KM_WORK}/kernmill_install.cmake")
  add_custom_target(local_install
    COMMAND "${CMAKE_COMMAND}" --install "${KM_WORK}" --prefix "${CMAKE_CURRENT_SOURCE_DIR}/build"
    VERBATIM)
  if(binaries)
    add_dependencies(local_install ${binaries})
  endif()
endfunction()
