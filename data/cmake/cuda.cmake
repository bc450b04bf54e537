set(KERNMILL_CUDA_ARCHS "" CACHE STRING
    "Like \"8.0 9.0a\", or `native`: replaces the default list, and narrows a table's own")

if(KM_OS STREQUAL "darwin" OR (KM_OS STREQUAL "windows" AND (NOT MSVC OR KM_CLANG_CL)))
  km_fail("nvcc does not work with this compiler" "build on Linux, or with MSVC on Windows")
endif()
if(NOT CMAKE_CUDA_COMPILER AND DEFINED ENV{CUDACXX})
  find_program(CMAKE_CUDA_COMPILER NAMES "$ENV{CUDACXX}")
elseif(NOT CMAKE_CUDA_COMPILER)
  find_program(CMAKE_CUDA_COMPILER NAMES nvcc
               HINTS "${CMAKE_VS_PLATFORM_TOOLSET_CUDA_CUSTOM_DIR}" "${CUDAToolkit_ROOT}"
               PATHS ENV CUDA_PATH ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)
endif()
if(NOT CMAKE_CUDA_COMPILER)
  km_fail("there is no nvcc on PATH"
          "install the CUDA toolkit, set CMAKE_CUDA_COMPILER, or choose another KERNMILL_BACKEND")
endif()
if(MSVC)
  get_filename_component(km_dir "${CMAKE_CUDA_COMPILER}" DIRECTORY)
  km_check_msvc_for_nvcc("${km_dir}/../include/crt/host_config.h" ${MSVC_VERSION})
elseif(NOT CMAKE_CUDA_HOST_COMPILER AND NOT DEFINED ENV{CUDAHOSTCXX})
  set(CMAKE_CUDA_HOST_COMPILER "${CMAKE_CXX_COMPILER}")
endif()

foreach(km_list "${KERNMILL_CUDA_ARCHS}" "${CMAKE_CUDA_ARCHITECTURES}" "${KM_PROJECT_CUDA_ARCHS}")
  if(NOT KM_WANTED_ARCHS AND km_list)
    set(KM_WANTED_ARCHS "${km_list}")
  endif()
endforeach()
if(KM_WANTED_ARCHS STREQUAL "native")
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE km_text RESULT_VARIABLE km_status ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" KM_WANTED_ARCHS "${km_text}")
  if(NOT km_status EQUAL 0 OR NOT KM_WANTED_ARCHS)
    message(STATUS "There is no GPU here, so the default archs are built")
    set(KM_WANTED_ARCHS "")
  endif()
endif()
km_parse_archs(KM_WANTED_ARCHS "${KM_WANTED_ARCHS}" KERNMILL_CUDA_ARCHS)

# Each file gets its own archs.
set(km_cmake_archs "${CMAKE_CUDA_ARCHITECTURES}")
set(CMAKE_CUDA_ARCHITECTURES OFF)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)

km_series(KM_COMPUTE "${CMAKE_CUDA_COMPILER_VERSION}")
string(REGEX MATCH "^[0-9]+" KM_CUDA_MAJOR "${KM_COMPUTE}")
km_check_bounds(CUDA ${KM_COMPUTE} "${KM_PROJECT_CUDA_MIN}" "${KM_PROJECT_CUDA_MAX}")
if(KM_OS STREQUAL "windows" AND KM_COMPUTE VERSION_LESS 12.8)
  km_fail("Windows builds need CUDA 12.8 or later, and this is ${KM_COMPUTE}" "upgrade CUDA")
endif()
if(KM_TORCH AND NOT KM_TORCH_cuda MATCHES "^${KM_CUDA_MAJOR}\\.")
  km_fail("Torch is a build for CUDA ${KM_TORCH_cuda}, but nvcc is of CUDA ${KM_COMPUTE}"
          "their major versions must be equal: change Torch, or CMAKE_CUDA_COMPILER")
endif()

km_nearest(km_known ${KM_COMPUTE} "${KM_TOOLKITS}")
set(KM_DEFAULT_ARCHS ${KM_DEFAULT_ARCHS_${km_known}})
set(KM_GPUS ${KM_DEFAULT_ARCHS} ${KM_OTHER_ARCHS_${km_known}})
if(NOT km_known VERSION_EQUAL KM_COMPUTE)
  # A toolkit that the export does not know says itself what it has.
  execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --list-gpu-code OUTPUT_VARIABLE km_text
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "sm_[0-9]+" KM_GPUS "${km_text}")
  km_parse_archs(KM_GPUS "${KM_GPUS}" "nvcc's list of GPUs")
  km_supported_archs(KM_DEFAULT_ARCHS "${KM_DEFAULT_ARCHS}")
endif()
list(TRANSFORM KM_GPUS REPLACE "[af+].*$" "")
if(KM_WANTED_ARCHS)
  km_supported_archs(km_able "${KM_WANTED_ARCHS}")
  # The project's own list is for all its toolkits.
  if(NOT km_able OR (NOT km_able STREQUAL KM_WANTED_ARCHS AND
                     (KERNMILL_CUDA_ARCHS OR km_cmake_archs)))
    list(REMOVE_ITEM KM_WANTED_ARCHS ${km_able} "")
    km_fail("CUDA ${KM_COMPUTE} cannot compile for ${KM_WANTED_ARCHS}" "change KERNMILL_CUDA_ARCHS")
  endif()
  set(KM_WANTED_ARCHS ${km_able})
endif()

km_count_setting(KM_NVCC_THREADS NVCC_THREADS)

foreach(km_dir IN LISTS CUDAToolkit_INCLUDE_DIRS)
  list(APPEND KM_BACKEND_INCLUDES "${km_dir}")
  if(EXISTS "${km_dir}/cccl")
    list(APPEND KM_BACKEND_INCLUDES "${km_dir}/cccl")
  endif()
endforeach()
