# A library of its own, so that programs that embed the engine need not link these.
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc ../generation/*.cc ../jinja/*.cc)
add_library(inlay_text ${sources})
target_link_libraries(inlay_text
  PUBLIC inlay_engine PRIVATE absl::str_format absl::time ${PCRE2_LIBRARY} ${UTF8PROC_LIBRARY})
unity_groups(inlay_text)
