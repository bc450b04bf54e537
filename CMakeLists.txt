cmake_minimum_required(VERSION 3.22)
project(kernmill VERSION 0.1.0 LANGUAGES CXX)

option(KERNMILL_TESTS "Build the unit tests" ON)
option(KERNMILL_FUZZ "Build tests/fuzz with libFuzzer, ASan and UBSan; needs clang" OFF)
set(KERNMILL_SANITIZE "" CACHE STRING "address (with UBSan) or thread; see scripts/sanitize.sh")
option(KERNMILL_WERROR "Treat warnings as errors" OFF)
set(KERNMILL_STATIC_PREFIX "" CACHE PATH "Link the static libraries that `make dist` built there")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  # The compilers that kernmill runs dominate its time; -O1 keeps kernmill itself quick to build.
  add_compile_options(-O1)
endif()
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers
                    $<$<BOOL:${KERNMILL_WERROR}>:-Werror>)
# With CMAKE_UNITY_BUILD, each folder is one unit, so a clash of names never depends on file order.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_compile_options(-Wno-subobject-linkage)
endif()
# GCC 13 and later warn of any reference from a function that was also given a temporary.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  add_compile_options(-Wno-dangling-reference)
endif()
if(KERNMILL_SANITIZE)
  add_compile_options(-g1 -fno-omit-frame-pointer -fsanitize=${KERNMILL_SANITIZE})
  add_link_options(-fsanitize=${KERNMILL_SANITIZE})
endif()
if(KERNMILL_SANITIZE STREQUAL address)
  # Beside ASan, GCC's UBSan runtime ignores log_path. A trap is reported by ASan, which heeds it.
  add_compile_options(-fsanitize=undefined -fsanitize-undefined-trap-on-error -D_GLIBCXX_ASSERTIONS)
endif()
if(KERNMILL_FUZZ)
  if(NOT CMAKE_CXX_COMPILER_ID MATCHES Clang)
    message(FATAL_ERROR "KERNMILL_FUZZ needs -DCMAKE_CXX_COMPILER=clang++")
  endif()
  add_compile_options(-gline-tables-only -fsanitize=fuzzer-no-link,address,undefined
                      -fno-sanitize-recover=undefined -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=fuzzer,address,undefined)
endif()

include(cmake/libraries.cmake)

# One library for each folder of src/, linked only to the folders that it may use.
function(kernmill_layer name)
  cmake_parse_arguments(ARG "" "" "USES;PRIVATE" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS src/${name}/*.cpp)
  add_library(km_${name} STATIC EXCLUDE_FROM_ALL ${sources})
  target_include_directories(km_${name} PUBLIC src)
  target_link_libraries(km_${name} PUBLIC ${ARG_USES} PRIVATE ${ARG_PRIVATE})
endfunction()

kernmill_layer(base USES fmt::fmt Threads::Threads
               PRIVATE OpenSSL::Crypto CURL::libcurl LibArchive::LibArchive PkgConfig::zstd
                       PkgConfig::lz4 PkgConfig::isal PkgConfig::deflate ZLIB::ZLIB)
kernmill_layer(formats USES km_base
               PRIVATE tomlplusplus::tomlplusplus nlohmann_json::nlohmann_json)
kernmill_layer(objects USES km_formats)
kernmill_layer(pypack USES km_formats)
kernmill_layer(hub USES km_formats)
kernmill_layer(compat USES km_objects km_pypack)
kernmill_layer(compilers USES km_formats)
kernmill_layer(project USES km_compat km_compilers)
kernmill_layer(toolchain USES km_compat km_compilers)
kernmill_layer(plan USES km_project km_toolchain)
kernmill_layer(engine USES km_base)
kernmill_layer(farm USES km_engine PRIVATE CURL::libcurl)
kernmill_layer(cut USES km_objects)
kernmill_layer(verify USES km_objects)
kernmill_layer(compile USES km_compilers km_engine km_cut)
kernmill_layer(audit USES km_hub km_toolchain)
kernmill_layer(package USES km_project km_audit)
kernmill_layer(publish USES km_package)
kernmill_layer(testing USES km_project km_audit)
kernmill_layer(pipeline USES km_plan km_compile km_farm km_verify km_package km_testing)
kernmill_layer(release USES km_pipeline km_publish)
kernmill_layer(launcher USES km_pipeline)
kernmill_layer(dropin USES km_launcher)
kernmill_layer(cli USES km_release km_dropin PRIVATE CLI11::CLI11)
# libkernmill takes what it needs of these.
foreach(layer km_base km_formats km_objects km_pypack km_hub km_compat)
  set_target_properties(${layer} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${layer} PRIVATE -fno-semantic-interposition -ffunction-sections
                                          -fdata-sections)
endforeach()
# A third party's headers, and its shared library, stay with the one file that uses them.
set_source_files_properties(src/base/archive.cpp src/formats/json.cpp src/formats/toml.cpp
                            src/cli/grammar.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# These go over millions of tokens for every pass of every unit.
file(GLOB hot_sources CONFIGURE_DEPENDS src/cut/*.cpp)
if(NOT CMAKE_BUILD_TYPE STREQUAL None)
  set_source_files_properties(${hot_sources} PROPERTIES COMPILE_OPTIONS -O2)
endif()
set_source_files_properties(src/base/embedded.cpp PROPERTIES
                            COMPILE_DEFINITIONS KERNMILL_VERSION="${PROJECT_VERSION}")

# They are loaded into other programs, so they take none of our flags, and no sanitizer.
# With -Os, older glibcs do not define inline the functions that they replace.
add_library(preload MODULE EXCLUDE_FROM_ALL src/preload/huge_pages.cpp src/preload/tracer.cpp)
add_library(launch_hook MODULE EXCLUDE_FROM_ALL src/preload/launch_hook.cpp)
add_library(guest MODULE EXCLUDE_FROM_ALL src/preload/huge_pages.cpp src/preload/guest.cpp)
set_target_properties(preload launch_hook guest PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/src
                      COMPILE_OPTIONS "-Os;-Wall;-Wextra;-fno-exceptions"
                      LINK_OPTIONS "-s;LINKER:--as-needed,--no-undefined")
target_link_libraries(preload PRIVATE ${CMAKE_DL_LIBS})
target_link_libraries(guest PRIVATE ${CMAKE_DL_LIBS})

file(GLOB_RECURSE data_files CONFIGURE_DEPENDS data/*)
list(FILTER data_files EXCLUDE REGEX "__pycache__")
file(CONFIGURE OUTPUT data_files.txt CONTENT "@data_files@" @ONLY)
add_custom_command(
  OUTPUT embedded_files.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/data -DPRELOAD=$<TARGET_FILE:preload>
          -DLAUNCH_HOOK=$<TARGET_FILE:launch_hook> -DGUEST=$<TARGET_FILE:guest>
          -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS preload launch_hook guest ${data_files} ${CMAKE_BINARY_DIR}/data_files.txt
          cmake/embed.cmake
  VERBATIM)
target_sources(km_base PRIVATE embedded_files.cpp)

file(GLOB fuzz_sources CONFIGURE_DEPENDS tests/fuzz/*_fuzz.cpp)
if(KERNMILL_FUZZ OR KERNMILL_TESTS)
  add_custom_target(fuzzers)
  if(NOT KERNMILL_FUZZ)
    add_library(fuzz_replay STATIC EXCLUDE_FROM_ALL tests/fuzz/replay.cpp)
    target_link_libraries(fuzz_replay PRIVATE km_base)
  endif()
  foreach(source ${fuzz_sources})
    cmake_path(GET source STEM name)
    add_executable(${name} EXCLUDE_FROM_ALL ${source})
    target_link_libraries(${name} PRIVATE $<TARGET_NAME_IF_EXISTS:fuzz_replay> km_cut km_pypack)
    add_dependencies(fuzzers ${name})
  endforeach()
endif()
if(KERNMILL_FUZZ)
  set_target_properties(fuzzers PROPERTIES EXCLUDE_FROM_ALL OFF)
  return()
endif()

include(loader/loader.cmake)

add_executable(kernmill src/main.cpp)
target_link_libraries(kernmill PRIVATE km_cli)
install(TARGETS kernmill)

if(KERNMILL_TESTS)
  find_package(GTest REQUIRED)
  file(GLOB test_sources CONFIGURE_DEPENDS tests/unit/*.cpp)
  add_executable(unit_tests EXCLUDE_FROM_ALL ${test_sources})
  target_compile_options(unit_tests PRIVATE -O0)
  target_compile_definitions(unit_tests PRIVATE FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
  target_link_libraries(unit_tests PRIVATE km_release GTest::gmock GTest::gtest_main)
endif()
