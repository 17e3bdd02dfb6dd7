if(SKBUILD)
  # A wheel holds no symbolic links, so its library has one name.
  set_property(TARGET samebits_shared PROPERTY VERSION)
  set_property(TARGET samebits_shared PROPERTY SOVERSION)
  install(TARGETS samebits samebits_shared DESTINATION samebits/native)
  # Parsing the headers here spares each import a tenth of a second.
  set(bindings ${PROJECT_BINARY_DIR}/bindings.py)
  add_custom_command(TARGET samebits_shared POST_BUILD
                     COMMAND ${Python_EXECUTABLE} python/samebits/_c/headers.py include/samebits
                             ${bindings}
                     WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} VERBATIM)
  install(FILES ${bindings} DESTINATION samebits/native)
  return()
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS samebits COMPONENT command)
install(DIRECTORY include/samebits TYPE INCLUDE COMPONENT development)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/samebits)
foreach(kind shared static)
  if(TARGET samebits_${kind})
    set_property(TARGET samebits_${kind} PROPERTY EXPORT_NAME ${kind})
    install(TARGETS samebits_${kind} EXPORT samebits-${kind}
            ARCHIVE COMPONENT development
            LIBRARY COMPONENT library NAMELINK_COMPONENT development
            INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
    install(EXPORT samebits-${kind} NAMESPACE samebits:: DESTINATION ${package_folder}
            COMPONENT development)
  endif()
endforeach()
write_basic_package_version_file(samebits-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/samebits-config.cmake ${PROJECT_BINARY_DIR}/samebits-config-version.cmake
        DESTINATION ${package_folder} COMPONENT development)

# The paths are relative to the file, so that `cmake --install --prefix` can put it anywhere.
file(RELATIVE_PATH headers_from_libraries
     ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/samebits.pc.in samebits.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/samebits.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT development)

# Installs what the command prints for the remaining arguments. It is printed again at each link.
function(install_printed folder name)
  set(printed ${PROJECT_BINARY_DIR}/printed/${name})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/printed)
  add_custom_command(TARGET samebits POST_BUILD COMMAND samebits ${ARGN} > ${printed} VERBATIM)
  install(FILES ${printed} DESTINATION ${folder} COMPONENT command)
endfunction()

if(NOT CMAKE_CROSSCOMPILING AND NOT SB_SANITIZE)
  set(share ${CMAKE_INSTALL_DATADIR})
  install_printed(${CMAKE_INSTALL_MANDIR}/man1 samebits.1 manual)
  install_printed(${share}/bash-completion/completions samebits completion bash)
  install_printed(${share}/zsh/site-functions _samebits completion zsh)
  install_printed(${share}/fish/vendor_completions.d samebits.fish completion fish)
endif()

# xxHash is compiled in, so its notice, the first comment of its header, goes with the binaries.
file(READ LICENSE licence)
file(READ NOTICE unicode_notice)
file(READ ${XXHASH_HEADER} xxhash_notice LIMIT 4096)
string(FIND "${xxhash_notice}" "*/" notice_end)
string(SUBSTRING "${xxhash_notice}" 0 ${notice_end} xxhash_notice)
string(REGEX REPLACE "^/\\*|\n \\* ?" "\n" xxhash_notice "${xxhash_notice}")
file(WRITE ${PROJECT_BINARY_DIR}/copyright
     "${licence}\n${unicode_notice}\nThe command and the libraries contain:${xxhash_notice}\n")
install(FILES ${PROJECT_BINARY_DIR}/copyright TYPE DOC COMPONENT command)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE NOTICE
        TYPE DOC COMPONENT documentation)
install(DIRECTORY docs examples TYPE DOC COMPONENT documentation PATTERN __pycache__ EXCLUDE)

include(cmake/deb.cmake)
