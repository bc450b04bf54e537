# km_loader finds and verifies kernels, for the commands too; libkernmill adds loading and calling.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

file(GLOB loader_sources CONFIGURE_DEPENDS loader/*.cpp)
add_library(km_loader STATIC EXCLUDE_FROM_ALL ${loader_sources})
set_target_properties(km_loader PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(km_loader PUBLIC . loader/include)
target_compile_options(km_loader PRIVATE -fno-semantic-interposition -ffunction-sections)
target_link_libraries(km_loader PUBLIC km_compat km_hub ${CMAKE_DL_LIBS})
target_link_libraries(km_cli PRIVATE km_loader)

set(exports ${PROJECT_SOURCE_DIR}/loader/api/exports.map)
file(GLOB api_sources CONFIGURE_DEPENDS loader/api/*.cpp)
add_library(libkernmill SHARED ${api_sources})
set_target_properties(libkernmill PROPERTIES OUTPUT_NAME kernmill EXPORT_NAME kernmill
                      VERSION 1.0.0 SOVERSION 1 LINK_DEPENDS ${exports}
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
target_include_directories(libkernmill INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/loader/include>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_options(libkernmill PRIVATE -fno-semantic-interposition)
target_link_libraries(libkernmill PRIVATE km_loader)
# nodelete: TVM-FFI and the kernels keep pointers to our functions.
target_link_options(libkernmill PRIVATE LINKER:--version-script=${exports}
                    LINKER:--gc-sections,--as-needed,--no-undefined,-z,nodelete)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/kernmill)
write_basic_package_version_file(kernmillConfigVersion.cmake COMPATIBILITY SameMajorVersion)
# Relative to the file itself, so that an installation can be moved.
set(pc_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${pc_dir} OUTPUT_VARIABLE pc_to_prefix)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${pc_dir}
           OUTPUT_VARIABLE pc_to_include)
configure_file(loader/kernmill.pc.in kernmill.pc @ONLY)

install(TARGETS libkernmill EXPORT kernmill LIBRARY COMPONENT loader)
install(DIRECTORY loader/include/ TYPE INCLUDE COMPONENT loader)
install(EXPORT kernmill NAMESPACE kernmill:: FILE kernmillConfig.cmake DESTINATION ${package_dir}
        COMPONENT loader)
install(FILES ${CMAKE_BINARY_DIR}/kernmillConfigVersion.cmake DESTINATION ${package_dir}
        COMPONENT loader)
install(FILES ${CMAKE_BINARY_DIR}/kernmill.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT loader)
