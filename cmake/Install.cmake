# Everything is found relative to the command and the library, so an installation can be moved.
set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Where libraries go, below the prefix")
include(GNUInstallDirs)

set_target_properties(migrun PROPERTIES INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
install(TARGETS migrun libmigrun)
install(DIRECTORY ${MIGRUN_PRIVATE_DIR} DESTINATION ${CMAKE_INSTALL_LIBDIR} USE_SOURCE_PERMISSIONS)
install(FILES include/migrun.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
