# test_allocations.py runs this.
add_executable(count_run_allocations session/programs/count_run_allocations.cpp)
target_link_libraries(count_run_allocations PRIVATE ulna::ulna counting_new)
