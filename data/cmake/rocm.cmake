# hipcc is run as a plain command. CMake's own HIP language refuses it, and wants the layout of
# AMD's installer, which distributions and Python packages do not have.
set(KERNMILL_ROCM_ARCHS
    gfx906 gfx908 gfx90a gfx942 gfx950 gfx1030 gfx1100 gfx1101 gfx1200 gfx1201
    CACHE STRING "The archs to build; a table's `rocm-archs` chooses among them")
string(REGEX MATCHALL "[^ ,;]+" KM_ROCM_ARCHS "${KERNMILL_ROCM_ARCHS}")

find_program(KERNMILL_HIPCC NAMES hipcc HINTS ENV ROCM_PATH ENV HIP_PATH PATHS /opt/rocm
             PATH_SUFFIXES bin)
if(NOT KERNMILL_HIPCC OR NOT KM_OS STREQUAL "linux")
  km_fail("there is no hipcc for Linux" "install ROCm, and set ROCM_PATH or KERNMILL_HIPCC")
endif()
get_filename_component(km_dir "${KERNMILL_HIPCC}" REALPATH)
get_filename_component(km_dir "${km_dir}/../.." ABSOLUTE)
find_library(KERNMILL_HIP_RUNTIME NAMES amdhip64 HINTS "${km_dir}/lib" "${KM_TORCH_DIR}/lib")
if(NOT KERNMILL_HIP_RUNTIME)
  km_fail("there is no libamdhip64.so in ${km_dir}/lib" "set KERNMILL_HIP_RUNTIME to it")
endif()

# The loader compares the name with Torch's own version.
km_series(KM_COMPUTE "${KM_TORCH_rocm}")
if(NOT KM_COMPUTE)
  execute_process(COMMAND "${KERNMILL_HIPCC}" --version OUTPUT_VARIABLE km_text ERROR_QUIET)
  string(REGEX MATCH "HIP version: ([0-9]+\\.[0-9]+)" km_text "${km_text}")
  set(KM_COMPUTE "${CMAKE_MATCH_1}")
endif()
if(NOT KM_COMPUTE)
  km_fail("${KERNMILL_HIPCC} does not say its version" "set KERNMILL_HIPCC to another")
endif()
set(KM_BACKEND_INCLUDES "${km_dir}/include")
set(KM_BACKEND_DEFINES -D__HIP_PLATFORM_AMD__=1)
set(KM_BACKEND_LIBRARIES "${KERNMILL_HIP_RUNTIME}")

# Points the units of `.cu` files at what Torch's hipify makes of them, in a copy of the sources.
function(km_hipify inputs)
  foreach(name units files includes)
    get_property(${name} GLOBAL PROPERTY km_hipify_${name})
    list(REMOVE_DUPLICATES ${name})
    km_json_list(${name}_json "${${name}}")
  endforeach()
  if(NOT units)
    return()
  endif()
  km_python(python)
  km_quote(source "${KM_SOURCE}")
  km_quote(copy "${KM_WORK}/hip")
  km_write("${KM_WORK}/hipify.json" "{\"source\": ${source}, \"copy\": ${copy}, \
\"units\": ${units_json}, \"files\": ${files_json}, \"includes\": ${includes_json}}\n")
  km_arguments(inputs "${inputs}")
  file(MAKE_DIRECTORY "${KM_WORK}/u")
  add_custom_command(
    OUTPUT ${units}
    COMMAND "${python}" "${KM_MODULES}/hipify_sources.py" "${KM_WORK}/hipify.json"
    DEPENDS "${KM_WORK}/hipify.json" ${inputs}
    COMMENT "Translating CUDA sources to HIP" VERBATIM)
endfunction()

# The caller sets KM_TARGET and `standard`.
function(km_add_hip_source file include fixed system own archs)
  list(REMOVE_DUPLICATES archs)
  list(TRANSFORM archs PREPEND "--offload-arch=" OUTPUT_VARIABLE flags)
  if(file MATCHES "\\.cu$")
    km_unit_path(unit "${file}" hip)
    set_property(GLOBAL APPEND PROPERTY km_hipify_units "${unit}")
    set_property(GLOBAL APPEND PROPERTY km_hipify_files "${file}")
    set_property(GLOBAL APPEND PROPERTY km_hipify_includes ${include})
    string(REPLACE "-I${KM_SOURCE}" "-I${KM_WORK}/hip" copies "${fixed}")
    list(FILTER copies INCLUDE REGEX "^-I")
    list(APPEND flags ${copies})
  else()
    km_unit(unit "${file}" hip)
  endif()
  list(TRANSFORM system PREPEND "-isystem")
  string(REPLACE "{root}" "${KM_SOURCE}" own "${own}")
  list(APPEND flags -fPIC -O3 -DNDEBUG -std=gnu++${standard} ${fixed} ${system} ${own})
  km_arguments(flags "${flags}")
  set(pool "")
  if(CMAKE_JOB_POOL_COMPILE)
    set(pool JOB_POOL ${CMAKE_JOB_POOL_COMPILE})
  endif()
  get_filename_component(name "${unit}" NAME)
  add_custom_command(
    OUTPUT "${unit}.o"
    COMMAND "${KERNMILL_HIPCC}" "${flags}" -MD -MF "${unit}.d" -c "${unit}" -o "${unit}.o"
    DEPENDS "${unit}" DEPFILE "${unit}.d" ${pool}
    COMMENT "Building HIP object ${name}" VERBATIM COMMAND_EXPAND_LISTS)
  target_sources(${KM_TARGET} PRIVATE "${unit}.o")
endfunction()
