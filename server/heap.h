// Returns freed memory to the system, which the allocator would keep for good.
#ifndef SERVER_HEAP_H_
#define SERVER_HEAP_H_

namespace inlay {

// What any thread frees while one of these exists leaves the process. At other
// times it is kept, so that requests reuse their pages. Thread-safe.
class ReturnFreedMemory {
 public:
  ReturnFreedMemory();
  ~ReturnFreedMemory();

  ReturnFreedMemory(const ReturnFreedMemory&) = delete;
  ReturnFreedMemory& operator=(const ReturnFreedMemory&) = delete;
};

}  // namespace inlay

#endif  // SERVER_HEAP_H_
