// A test-only libcuda with no GPU behind it. It holds its caller to the driver's rules, and hands launches to the
// emulator's build of the same source, which it finds beside the cubin in the compile cache.

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iterator>
#include <map>
#include <string>
#include <vector>

namespace {

enum Result { OK = 0, INVALID_VALUE = 1, INVALID_IMAGE = 200, INVALID_CONTEXT = 201, NOT_FOUND = 500, NOT_CAPTURABLE = 900 };
using Address = unsigned long long;
using Entry = void (*)(const char*, const unsigned*, void**, unsigned long long, unsigned char);
using Graph = std::vector<std::function<void()>>;

struct Module {
    std::string cubin;
    Entry entry;
};
struct Function {
    std::string name;
    Entry entry;
    unsigned most_shared = 48 << 10;
};

bool has_context;
Graph* capture;
std::map<Address, size_t> allocations;

bool is_allocated(Address address, size_t bytes) {
    auto after = allocations.upper_bound(address);
    return after != allocations.begin() && address + bytes <= std::prev(after)->first + std::prev(after)->second;
}

Result transfer(bool is_valid, const std::function<void()>& work) {
    if (capture) return NOT_CAPTURABLE;
    if (is_valid) work();
    return is_valid ? OK : INVALID_VALUE;
}

template <class T>
Result give(T* to, T value) {
    *to = value;
    return OK;
}

}  // namespace

extern "C" {

int samplegate_stand_in = 1;

int cuInit(unsigned) { return getenv("STAND_IN_INIT_ERROR") ? atoi(getenv("STAND_IN_INIT_ERROR")) : OK; }
int cuDriverGetVersion(int* version) { return give(version, 13000); }
int cuGetErrorString(int, const char** text) { return give(text, "an error of the stand-in"); }
int cuDeviceGetCount(int* count) { return give(count, 1); }
int cuDeviceGet(int* device, int) { return give(device, 0); }
// It lies, so that tests can see that a name alone proves nothing.
int cuDeviceGetName(char* name, int length, int) { return strncpy(name, "NVIDIA RTX PRO 6000", length), OK; }
int cuDeviceGetAttribute(int* value, int attribute, int) {
    // Multiprocessors, the L2 cache's bytes, and the major compute capability.
    return give(value, attribute == 16 ? 12 : attribute == 38 ? 1 << 16 : attribute == 75 ? 12 : 0);
}
int cuDevicePrimaryCtxRetain(void** context, int) { return give(context, (void*)&has_context); }
int cuCtxSetCurrent(void* context) { return give(&has_context, context == &has_context); }
int cuStreamCreate(void** stream, unsigned) { return has_context ? give(stream, (void*)&capture) : INVALID_CONTEXT; }
int cuStreamSynchronize(void*) { return capture ? NOT_CAPTURABLE : OK; }

int cuModuleLoadData(Module** module, const char* image) {
    namespace fs = std::filesystem;
    if (!has_context) return INVALID_CONTEXT;
    const fs::path cache = getenv("SAMPLEGATE_CACHE");
    for (const auto& cubin : fs::directory_iterator(cache)) {
        if (cubin.path().extension() != ".cubin") continue;
        std::ifstream file(cubin.path(), std::ios::binary);
        const std::string stored(std::istreambuf_iterator<char>(file), {});
        // An entry ends in 64 digits of hash, and its name starts with 32 of its source's.
        if (stored.compare(0, 4, "\177ELF") || std::mismatch(stored.begin(), stored.end() - 64, image).first != stored.end() - 64) continue;
        for (const auto& object : fs::directory_iterator(cache))
            if (object.path().extension() == ".so" && !object.path().filename().string().compare(0, 32, cubin.path().filename(), 0, 32))
                return give(module, new Module{stored, (Entry)dlsym(dlopen(object.path().c_str(), RTLD_NOW), "samplegate_launch")});
    }
    return INVALID_IMAGE;
}
int cuModuleGetFunction(Function** function, Module* module, const char* name) {
    if (module->cubin.find(std::string(".text.") + name + '\0') == std::string::npos) return NOT_FOUND;
    return give(function, new Function{name, module->entry});
}
int cuFuncSetAttribute(Function* function, int, int bytes) { return give(&function->most_shared, (unsigned)bytes); }

int cuMemAlloc_v2(Address* address, size_t bytes) {
    return transfer(has_context && bytes > 0, [&] { allocations[*address = (Address)aligned_alloc(256, (bytes + 255) / 256 * 256)] = bytes; });
}
int cuMemFree_v2(Address address) { return transfer(allocations.erase(address), [&] { free((void*)address); }); }
int cuMemcpyHtoDAsync_v2(Address to, const void* from, size_t bytes, void*) {
    return transfer(is_allocated(to, bytes), [&] { memcpy((void*)to, from, bytes); });
}
int cuMemcpyDtoH_v2(void* to, Address from, size_t bytes) {
    return transfer(is_allocated(from, bytes), [&] { memcpy(to, (void*)from, bytes); });
}
int cuMemcpyDtoDAsync_v2(Address to, Address from, size_t bytes, void*) {
    return transfer(is_allocated(to, bytes) && is_allocated(from, bytes), [&] { memcpy((void*)to, (void*)from, bytes); });
}
int cuMemsetD8Async(Address to, unsigned char value, size_t bytes, void*) {
    return transfer(is_allocated(to, bytes), [&] { memset((void*)to, value, bytes); });
}

int cuLaunchKernel(Function* function, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned threads_y, unsigned threads_z,
                   unsigned shared, void*, void** given, void**) {
    if (threads_y * threads_z != 1 || shared > function->most_shared) return INVALID_VALUE;
    std::array<Address, 13> call;
    memcpy(call.data(), given[0], sizeof call);
    auto launch = [=, plan = function->name == "plan" ? *(Address*)given[1] : 0]() mutable {
        const unsigned shape[] = {x, y, z, threads, shared};
        void* arguments[] = {call.data(), &plan};
        function->entry(function->name.c_str(), shape, arguments, 0, 0x7f);
    };
    capture ? capture->push_back(launch) : launch();
    return OK;
}

int cuStreamBeginCapture_v2(void*, int) { return capture ? NOT_CAPTURABLE : give(&capture, new Graph); }
int cuStreamEndCapture(void*, Graph** graph) { return capture ? (*graph = capture, give(&capture, (Graph*)nullptr)) : INVALID_VALUE; }
int cuGraphInstantiateWithFlags(Graph** ready, Graph* graph, unsigned long long) { return give(ready, new Graph(*graph)); }
int cuGraphLaunch(Graph* graph, void*) {
    return transfer(true, [&] { for (auto& launch : *graph) launch(); });
}
int cuGraphDestroy(Graph* graph) { return delete graph, OK; }
int cuGraphExecDestroy(Graph* graph) { return delete graph, OK; }

// An event that was made with flags cannot be timed, and nor can one that was never recorded.
struct Event {
    bool can_time, is_recorded;
};
int cuEventCreate(Event** event, unsigned flags) { return give(event, new Event{flags == 0, false}); }
int cuEventRecord(Event* event, void*) { return give(&event->is_recorded, true); }
int cuEventSynchronize(Event*) { return capture ? NOT_CAPTURABLE : OK; }
int cuEventElapsedTime_v2(float* milliseconds, Event* start, Event* stop) {
    return start->can_time && stop->can_time && start->is_recorded && stop->is_recorded ? give(milliseconds, 0.777f) : INVALID_VALUE;
}
int cuEventDestroy_v2(Event* event) { return delete event, OK; }
}
