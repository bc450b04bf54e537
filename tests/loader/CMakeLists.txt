# A project of its own, which finds the installed library.
cmake_minimum_required(VERSION 3.16)
project(consumers LANGUAGES C CXX)

find_package(kernmill 0.1 REQUIRED)
find_package(Threads REQUIRED)
set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 17)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)
link_libraries(kernmill::kernmill)

add_executable(relu_cxx relu.cpp)
add_executable(relu_c relu.c)
add_executable(calls calls.cpp)
target_link_libraries(calls Threads::Threads)
