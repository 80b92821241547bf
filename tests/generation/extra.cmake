# test_generator.py runs this on the models that it makes.
add_executable(count_decode_allocations generation/programs/count_decode_allocations.cpp)
target_link_libraries(count_decode_allocations PRIVATE ulna::ulna counting_new)
