find_package(CLI11 CONFIG REQUIRED)

file(GLOB starter_sources CONFIGURE_DEPENDS train_starter/*.cpp)
add_executable(train_starter ${starter_sources})
target_compile_definitions(train_starter PRIVATE PROJECT_ROOT="${PROJECT_SOURCE_DIR}")
target_link_libraries(train_starter PRIVATE sfumato_library CLI11::CLI11 PkgConfig::vips)

add_executable(train_ocr train_ocr/main.cpp train_ocr/rendered_words.cpp)
target_link_libraries(train_ocr PRIVATE sfumato_library PkgConfig::vips)

add_library(classifier_examples STATIC classifiers/ranking.cpp classifiers/fine_tuning.cpp)
target_link_libraries(classifier_examples PUBLIC sfumato_library)
foreach(example classify_pictures classify_texts finetune_pictures finetune_texts)
  add_executable(${example} classifiers/${example}.cpp)
  target_link_libraries(${example} PRIVATE classifier_examples)
  reuse_headers(common_headers ${example})
endforeach()

reuse_headers(common_headers train_starter train_ocr classifier_examples)
