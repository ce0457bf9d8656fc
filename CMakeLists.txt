cmake_minimum_required(VERSION 3.18)
project(migrun VERSION 0.1.0 DESCRIPTION "Use every GPU slice you were given" LANGUAGES C)

option(MIGRUN_READ_ONLY "Leave out every call that can change a GPU" OFF)
option(MIGRUN_BUNDLE "Install copies of the libraries that migrun needs, for a tarball or wheel" OFF)
option(MIGRUN_TESTS "Build the C tests" OFF)
option(MIGRUN_WERROR "Treat warnings as errors" OFF)
option(MIGRUN_FUZZ "Build the fuzz targets with libFuzzer (needs clang)" OFF)
set(MIGRUN_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree has the shape of an installation, so that both find their parts the same way.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(MIGRUN_PRIVATE_DIR ${PROJECT_BINARY_DIR}/lib/migrun)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.1)
pkg_check_modules(cli_libraries REQUIRED IMPORTED_TARGET jansson yaml-0.1 expat ncursesw)

include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
add_compile_definitions(_GNU_SOURCE $<$<BOOL:${MIGRUN_READ_ONLY}>:MIGRUN_READ_ONLY>)
add_compile_options(
  -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-truncation -Wno-missing-field-initializers
  -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wundef -Wwrite-strings
  $<$<C_COMPILER_ID:Clang>:-Wno-unknown-warning-option> $<$<BOOL:${MIGRUN_WERROR}>:-Werror>
  -fstack-protector-strong -ffunction-sections -fdata-sections)
add_link_options(-Wl,--gc-sections -Wl,--as-needed -Wl,-z,relro)

# Linked by the product and its tests, but not by the simulated driver: other programs load that.
add_library(instrumented INTERFACE)
if(MIGRUN_SANITIZE)
  target_compile_options(instrumented INTERFACE
    -fsanitize=${MIGRUN_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_link_options(instrumented INTERFACE -fsanitize=${MIGRUN_SANITIZE})
endif()
if(MIGRUN_FUZZ)
  target_compile_options(instrumented INTERFACE -fsanitize=fuzzer-no-link)
endif()

file(GLOB_RECURSE common_sources CONFIGURE_DEPENDS common/*.c)
add_library(common STATIC ${common_sources})
target_link_libraries(common PUBLIC instrumented m ${CMAKE_DL_LIBS})

file(GLOB lib_sources CONFIGURE_DEPENDS lib/*.c)
add_library(lib_objects OBJECT ${lib_sources})
target_link_libraries(lib_objects PUBLIC common PkgConfig::hwloc Threads::Threads)
set_source_files_properties(lib/version.c PROPERTIES
  COMPILE_DEFINITIONS MIGRUN_VERSION="${PROJECT_VERSION}")

add_library(libmigrun SHARED)
target_link_libraries(libmigrun PRIVATE lib_objects)
target_link_options(libmigrun PRIVATE -Wl,--version-script=${PROJECT_SOURCE_DIR}/lib/libmigrun.map)
set_target_properties(libmigrun PROPERTIES
  OUTPUT_NAME migrun SOVERSION 1 LINK_DEPENDS ${PROJECT_SOURCE_DIR}/lib/libmigrun.map)

# The one program that starts CUDA. The library runs it as a child.
add_executable(cuda-probe lib/cuda_probe/main.c)
target_link_libraries(cuda-probe PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(cuda-probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${MIGRUN_PRIVATE_DIR})
add_dependencies(libmigrun cuda-probe)

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.c)
list(FILTER cli_sources EXCLUDE REGEX "/cli/(main|commands)\\.c$")
add_library(cli STATIC ${cli_sources})
target_link_libraries(cli PUBLIC common PkgConfig::cli_libraries)

add_executable(migrun cli/main.c cli/commands.c)
target_link_libraries(migrun PRIVATE cli libmigrun)

add_subdirectory(sim)
if(MIGRUN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
include(cmake/Install.cmake)
