pkg_check_modules(app_libraries REQUIRED IMPORTED_TARGET libcurl libcrypto libevent libevent_pthreads
                  libpcre2-8 libedit zlib)
find_library(CSV_LIBRARY csv REQUIRED) # it comes without a pkg-config file

# All of app/ but main() is a library, so that tests can link its parts.
file(GLOB_RECURSE app_sources CONFIGURE_DEPENDS app/*.c)
list(FILTER app_sources EXCLUDE REGEX "/app/cli/main.c$")
add_library(samebits_app STATIC ${app_sources})
target_include_directories(samebits_app PUBLIC app)
target_link_libraries(samebits_app PUBLIC samebits_static PkgConfig::app_libraries ${CSV_LIBRARY})

add_executable(samebits app/cli/main.c)
target_link_libraries(samebits PRIVATE samebits_app)

file(GLOB example_sources CONFIGURE_DEPENDS examples/*.c)
foreach(source ${example_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE samebits_static)
endforeach()
