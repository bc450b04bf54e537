# The commands that an exported CMakeLists.txt uses. One build folder makes one variant.
#
#   kernmill_project    chooses the backend, and finds its compilers and the framework
#   kernmill_variant    names the library of a build.toml, for one backend
#   kernmill_kernel     adds a table of sources to it
#   kernmill_group      a group of sources of the next target
#   kernmill_target     a table of [tool.kernmill.targets]
#   kernmill_files      files that are installed as they are
#   kernmill_finish     compiles, links and installs all that was declared
set(KM_MODULES "${CMAKE_CURRENT_LIST_DIR}")
foreach(module text archs msvc frameworks dependencies generate compile link variant groups targets
               install)
  include("${KM_MODULES}/${module}.cmake")
endforeach()

if(CMAKE_INSTALL_PREFIX_INITIALIZED_TO_DEFAULT)
  set_property(CACHE CMAKE_INSTALL_PREFIX PROPERTY VALUE "${CMAKE_CURRENT_SOURCE_DIR}/build")
endif()
set(KERNMILL_BACKEND "" CACHE STRING "cpu, cuda, rocm, xpu or metal; by default the active Torch's")

# What kernmill knew about a CUDA toolkit and a Torch. Declare them oldest first.
function(kernmill_toolkit version)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "ARCHS;OTHER_ARCHS")
  set(KM_TOOLKITS ${KM_TOOLKITS} ${version} PARENT_SCOPE)
  set(KM_DEFAULT_ARCHS_${version} ${arg_ARCHS} PARENT_SCOPE)
  set(KM_OTHER_ARCHS_${version} ${arg_OTHER_ARCHS} PARENT_SCOPE)
endfunction()

function(kernmill_torch version)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "STANDARD" "")
  set(KM_TORCHES ${KM_TORCHES} ${version} PARENT_SCOPE)
  set(KM_STANDARD_${version} ${arg_STANDARD} PARENT_SCOPE)
endfunction()

function(km_describe_platform)
  string(TOLOWER "${CMAKE_SYSTEM_NAME}" os)
  string(TOLOWER "${CMAKE_SYSTEM_PROCESSOR}" cpu)
  if(os STREQUAL "darwin" AND CMAKE_OSX_ARCHITECTURES)
    set(cpu "${CMAKE_OSX_ARCHITECTURES}")
  elseif(CMAKE_VS_PLATFORM_NAME)
    string(TOLOWER "${CMAKE_VS_PLATFORM_NAME}" cpu)
  elseif(os STREQUAL "windows" AND DEFINED ENV{VSCMD_ARG_TGT_ARCH} AND NOT CMAKE_TOOLCHAIN_FILE)
    # A prompt of Visual Studio may compile for another CPU than CMake runs on.
    string(TOLOWER "$ENV{VSCMD_ARG_TGT_ARCH}" cpu)
  endif()
  string(REGEX REPLACE "^(amd64|x64)$" "x86_64" cpu "${cpu}")
  string(REGEX REPLACE "^arm64$" "aarch64" cpu "${cpu}")
  if(NOT os MATCHES "^(linux|windows|darwin)$" OR NOT cpu MATCHES "^(x86_64|aarch64)$")
    km_fail("there is no variant for ${CMAKE_SYSTEM_NAME} on \"${cpu}\""
            "build for Linux, Windows or macOS, and for one of x86_64 and aarch64; a cross build "
            "sets CMAKE_SYSTEM_NAME and CMAKE_SYSTEM_PROCESSOR")
  endif()
  set(KM_OS ${os} PARENT_SCOPE)
  set(KM_CPU ${cpu} PARENT_SCOPE)
endfunction()

# Empty for a project that compiles nothing, which then installs every backend's variant.
function(km_choose_backend out)
  set(backend "${KERNMILL_BACKEND}")
  if(backend STREQUAL "" AND NOT KM_PROJECT_NEEDS)
    set(${out} "" PARENT_SCOPE)
    return()
  endif()
  if(backend STREQUAL "")
    set(offered ${KM_PROJECT_DEFAULT_BACKENDS})
    set(backend "${KM_TORCH_BACKEND}")
    if(NOT "torch" IN_LIST KM_PROJECT_NEEDS)
      find_program(nvcc NAMES nvcc HINTS ENV CUDA_PATH PATH_SUFFIXES bin NO_CACHE)
      if(nvcc OR CMAKE_CUDA_COMPILER OR DEFINED ENV{CUDACXX})
        set(backend cuda)
      endif()
    endif()
    if(NOT backend IN_LIST offered)
      list(GET offered 0 backend)
      if("cpu" IN_LIST offered)
        set(backend cpu)
      endif()
    endif()
  endif()
  if(NOT backend IN_LIST KM_PROJECT_BACKENDS)
    list(JOIN KM_PROJECT_BACKENDS ", " known)
    km_fail("${KM_PROJECT_NAME} has no backend \"${backend}\""
            "set KERNMILL_BACKEND to one of: ${known}")
  endif()
  set(${out} ${backend} PARENT_SCOPE)
endfunction()

# A macro, since CMake enables a language only at the top level.
macro(kernmill_project)
  cmake_parse_arguments(KM_PROJECT ""
    "NAME;SOURCE_DIR;DIGEST;TORCH_MIN;TORCH_MAX;CUDA_MIN;CUDA_MAX"
    "BACKENDS;DEFAULT_BACKENDS;PYTHON_ONLY;NEEDS;CUDA_ARCHS" ${ARGN})
  if(NOT KM_PROJECT_DEFAULT_BACKENDS)
    set(KM_PROJECT_DEFAULT_BACKENDS ${KM_PROJECT_BACKENDS})
  endif()
  get_filename_component(KM_SOURCE "${KM_PROJECT_SOURCE_DIR}" ABSOLUTE)
  set(KM_WORK "${CMAKE_CURRENT_BINARY_DIR}")
  km_describe_platform()
  if(KM_PROJECT_NEEDS AND NOT KERNMILL_BACKEND IN_LIST KM_PROJECT_PYTHON_ONLY)
    km_find_frameworks()
  endif()
  km_choose_backend(KM_BACKEND)
  if(KM_PROJECT_NEEDS AND NOT KM_BACKEND IN_LIST KM_PROJECT_PYTHON_ONLY)
    include("${KM_MODULES}/compilers.cmake")
  endif()
  km_prepare_generators()
endmacro()

function(kernmill_finish)
  km_add_library()
  km_run_generators()
  km_add_install()
endfunction()
