// The CUDA runtime, as far as FlashInfer's host code uses it. It checks what a card's runtime would, and hands the
// work to runtime.py. A function that is not here is reported as not modelled when it is called.

#include <cuda_runtime_api.h>

#include <map>
#include <vector>

namespace {

// These three mirror the structures of runtime.py.
struct Card {
  int major, minor, multiprocessors, threads_per_multiprocessor, blocks_per_multiprocessor;
  int shared_per_block, shared_per_multiprocessor;
};

struct Launch {
  dim3 grid, block, cluster;
  unsigned cooperative;
  size_t dynamic_shared;
  void** arguments;
  // What the host opted in to for this kernel.
  int dynamic_shared_limit, large_clusters;
};

// Each returns a negative number if it failed.
struct Hooks {
  int (*card)(Card*);
  int (*static_shared)(const char* unit, const char* kernel);
  int (*resident_blocks)(const char* unit, const char* kernel, int threads, size_t dynamic_shared);
  int (*launch)(const char* unit, const char* kernel, const Launch*);
  int (*fill)(void* address, int byte, size_t length);
  int (*copy)(void* to, const void* from, size_t length);
  int (*allocate)(void** address, size_t length);
  int (*unmodelled)(const char* what);
} hooks;

constexpr int kSharedWithoutOptIn = 48 << 10, kThreadsPerBlock = 1024, kRegistersPerMultiprocessor = 64 << 10;

struct Kernel {
  const char *unit, *name;
  int dynamic_shared_limit = -1, large_clusters = 0;
};

// By the address of its host stub. Units register theirs before any other static is made.
std::map<const void*, Kernel>& kernels() {
  static std::map<const void*, Kernel> all;
  return all;
}

cudaError_t last_error = cudaSuccess;
std::vector<cudaLaunchConfig_t> configurations;

cudaError_t fail(cudaError_t error) { return last_error = error; }
cudaError_t checked(int result) { return result < 0 ? fail(cudaErrorUnknown) : cudaSuccess; }

Card card() {
  Card card{};
  hooks.card(&card);
  return card;
}

// Finds the kernel and its static shared memory, for which it must be compiled.
template <typename Use>
cudaError_t with_kernel(const void* stub, Use use) {
  auto found = kernels().find(stub);
  if (found == kernels().end()) return fail(cudaErrorInvalidDeviceFunction);
  int static_shared = hooks.static_shared(found->second.unit, found->second.name);
  return static_shared < 0 ? fail(cudaErrorUnknown) : use(found->second, static_shared);
}

int dynamic_shared_limit(const Kernel& kernel, int static_shared) {
  return kernel.dynamic_shared_limit < 0 ? kSharedWithoutOptIn - static_shared : kernel.dynamic_shared_limit;
}

cudaError_t launch(const void* stub, Launch launch) {
  return with_kernel(stub, [&](Kernel& kernel, int static_shared) {
    const dim3 &grid = launch.grid, &block = launch.block;
    size_t threads = size_t{block.x} * block.y * block.z;
    bool fits = grid.x && grid.y && grid.z && grid.x >> 31 == 0 && grid.y >> 16 == 0 && grid.z >> 16 == 0;
    if (!fits || !threads || threads > kThreadsPerBlock) return fail(cudaErrorInvalidConfiguration);
    launch.dynamic_shared_limit = dynamic_shared_limit(kernel, static_shared);
    launch.large_clusters = kernel.large_clusters;
    if (launch.dynamic_shared > size_t(launch.dynamic_shared_limit)) return fail(cudaErrorInvalidValue);
    return checked(hooks.launch(kernel.unit, kernel.name, &launch));
  });
}

const dim3 kNoCluster(0, 0, 0);

}  // namespace

extern "C" {

void samplegate_attach(const Hooks* given) { hooks = *given; }

cudaError_t samplegate_unmodelled(const char* what) {
  hooks.unmodelled(what);
  return fail(cudaErrorNotSupported);
}

// Registration. A unit's fat binary is its key: see nvcc.py.

void** __cudaRegisterFatBinary(void* wrapper) { return static_cast<void**>(wrapper) + 1; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterVar(void**, char*, char*, const char*, int, size_t, int, int) {}

void __cudaRegisterFunction(void** unit, const char* stub, char*, const char* name, int, uint3*, uint3*, dim3*,
                            dim3*, int*) {
  kernels().emplace(stub, Kernel{static_cast<const char*>(*unit), name});
}

// Launches.

cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments, size_t shared,
                             cudaStream_t) {
  return launch(stub, {grid, block, kNoCluster, 0, shared, arguments});
}

cudaError_t cudaLaunchCooperativeKernel(const void* stub, dim3 grid, dim3 block, void** arguments, size_t shared,
                                        cudaStream_t) {
  return launch(stub, {grid, block, kNoCluster, 1, shared, arguments});
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* stub, void** arguments) {
  Launch request{config->gridDim, config->blockDim, kNoCluster, 0, config->dynamicSmemBytes, arguments};
  for (unsigned index = 0; index < config->numAttrs; ++index) {
    const cudaLaunchAttributeValue& value = config->attrs[index].val;
    switch (config->attrs[index].id) {
      case cudaLaunchAttributeClusterDimension:
        request.cluster = dim3(value.clusterDim.x, value.clusterDim.y, value.clusterDim.z);
        break;
      case cudaLaunchAttributeCooperative: request.cooperative = value.cooperative; break;
      // These only let work start sooner, or say where. Here each launch ends before the next starts.
      case cudaLaunchAttributeIgnore:
      case cudaLaunchAttributePriority:
      case cudaLaunchAttributeProgrammaticStreamSerialization:
      case cudaLaunchAttributeClusterSchedulingPolicyPreference: break;
      default: return samplegate_unmodelled("cudaLaunchKernelEx with this attribute");
    }
  }
  return launch(stub, request);
}

// What `kernel<<<...>>>(...)` becomes.

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  configurations.push_back({grid, block, shared, stream, nullptr, 0});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void* stream) {
  if (configurations.empty()) return fail(cudaErrorMissingConfiguration);
  const cudaLaunchConfig_t config = configurations.back();
  configurations.pop_back();
  *grid = config.gridDim, *block = config.blockDim, *shared = config.dynamicSmemBytes;
  *static_cast<cudaStream_t*>(stream) = config.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void** kernel, const void* stub) { return *kernel = stub, cudaSuccess; }

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                               cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}

// A kernel's attributes. Only ptxas knows its registers, so they limit nothing.

cudaError_t cudaFuncSetAttribute(const void* stub, cudaFuncAttribute attribute, int value) {
  if (attribute == cudaFuncAttributePreferredSharedMemoryCarveout) return cudaSuccess;
  return with_kernel(stub, [&](Kernel& kernel, int static_shared) {
    if (attribute == cudaFuncAttributeNonPortableClusterSizeAllowed) return kernel.large_clusters = value, cudaSuccess;
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize)
      return samplegate_unmodelled("cudaFuncSetAttribute with this attribute");
    if (value < 0 || value > card().shared_per_block - static_shared) return fail(cudaErrorInvalidValue);
    return kernel.dynamic_shared_limit = value, cudaSuccess;
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* stub) {
  return with_kernel(stub, [&](Kernel& kernel, int static_shared) {
    const Card device = card();
    *attributes = {};
    attributes->sharedSizeBytes = static_shared;
    attributes->maxDynamicSharedSizeBytes = dynamic_shared_limit(kernel, static_shared);
    attributes->maxThreadsPerBlock = kThreadsPerBlock;
    attributes->numRegs = kRegistersPerMultiprocessor / kThreadsPerBlock;
    attributes->ptxVersion = attributes->binaryVersion = 10 * device.major + device.minor;
    return cudaSuccess;
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* stub, int threads,
                                                          size_t shared) {
  return with_kernel(stub, [&](Kernel& kernel, int) {
    return checked(*blocks = hooks.resident_blocks(kernel.unit, kernel.name, threads, shared));
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* stub, int threads,
                                                                   size_t shared, unsigned) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, stub, threads, shared);
}

// The device.

cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
cudaError_t cudaSetDevice(int device) { return device ? fail(cudaErrorInvalidDevice) : cudaSuccess; }
cudaError_t cudaRuntimeGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  const Card device = card();
  *properties = {};
  properties->major = device.major;
  properties->minor = device.minor;
  properties->multiProcessorCount = device.multiprocessors;
  properties->maxThreadsPerMultiProcessor = device.threads_per_multiprocessor;
  properties->maxBlocksPerMultiProcessor = device.blocks_per_multiprocessor;
  properties->sharedMemPerBlock = kSharedWithoutOptIn;
  properties->sharedMemPerBlockOptin = device.shared_per_block;
  properties->sharedMemPerMultiprocessor = device.shared_per_multiprocessor;
  properties->maxThreadsPerBlock = kThreadsPerBlock;
  properties->regsPerBlock = properties->regsPerMultiprocessor = kRegistersPerMultiprocessor;
  properties->warpSize = 32;
  properties->cooperativeLaunch = properties->clusterLaunch = 1;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  const Card device = card();
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: *value = device.major; break;
    case cudaDevAttrComputeCapabilityMinor: *value = device.minor; break;
    case cudaDevAttrMultiProcessorCount: *value = device.multiprocessors; break;
    case cudaDevAttrMaxThreadsPerMultiProcessor: *value = device.threads_per_multiprocessor; break;
    case cudaDevAttrMaxBlocksPerMultiprocessor: *value = device.blocks_per_multiprocessor; break;
    case cudaDevAttrMaxSharedMemoryPerBlock: *value = kSharedWithoutOptIn; break;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: *value = device.shared_per_block; break;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: *value = device.shared_per_multiprocessor; break;
    case cudaDevAttrReservedSharedMemoryPerBlock:
      *value = device.shared_per_multiprocessor - device.shared_per_block;
      break;
    case cudaDevAttrMaxThreadsPerBlock: *value = kThreadsPerBlock; break;
    case cudaDevAttrMaxRegistersPerBlock:
    case cudaDevAttrMaxRegistersPerMultiprocessor: *value = kRegistersPerMultiprocessor; break;
    case cudaDevAttrMaxGridDimX: *value = 0x7fffffff; break;
    case cudaDevAttrMaxGridDimY:
    case cudaDevAttrMaxGridDimZ: *value = 0xffff; break;
    case cudaDevAttrWarpSize: *value = 32; break;
    case cudaDevAttrCooperativeLaunch:
    case cudaDevAttrClusterLaunch: *value = 1; break;
    default: return samplegate_unmodelled("cudaDeviceGetAttribute with this attribute");
  }
  return cudaSuccess;
}

// Memory and streams. There is one stream, and the host cannot read the device's memory.

cudaError_t cudaMalloc(void** address, size_t length) { return checked(hooks.allocate(address, length)); }
cudaError_t cudaMallocAsync(void** address, size_t length, cudaStream_t) { return cudaMalloc(address, length); }
cudaError_t cudaFree(void*) { return cudaSuccess; }
cudaError_t cudaFreeAsync(void*, cudaStream_t) { return cudaSuccess; }
cudaError_t cudaMemset(void* address, int byte, size_t length) { return checked(hooks.fill(address, byte, length)); }

cudaError_t cudaMemsetAsync(void* address, int byte, size_t length, cudaStream_t) {
  return cudaMemset(address, byte, length);
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t length, cudaMemcpyKind kind) {
  if (kind != cudaMemcpyDeviceToDevice) return samplegate_unmodelled("cudaMemcpy to or from the host");
  return checked(hooks.copy(to, from, length));
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t length, cudaMemcpyKind kind, cudaStream_t) {
  return cudaMemcpy(to, from, length, kind);
}

cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }

cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
  return *status = cudaStreamCaptureStatusNone, cudaSuccess;
}

// Errors.

cudaError_t cudaPeekAtLastError() { return last_error; }

cudaError_t cudaGetLastError() {
  const cudaError_t error = last_error;
  last_error = cudaSuccess;
  return error;
}

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaSuccess: return "no error";
    case cudaErrorInvalidValue: return "invalid argument";
    case cudaErrorInvalidConfiguration: return "invalid configuration argument";
    case cudaErrorInvalidDeviceFunction: return "invalid device function";
    case cudaErrorNotSupported: return "operation not supported";
    default: return "unknown error";
  }
}

const char* cudaGetErrorName(cudaError_t error) { return cudaGetErrorString(error); }

}  // extern "C"
