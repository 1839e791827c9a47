// CUDA threads as coroutines on one CPU thread. A thread runs until it meets a barrier or a warp operation.
// A warp runs as far as it can before the next one starts, which is the order most likely to expose a race.

#include <alloca.h>
#include <link.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

struct uint3 {
    unsigned x, y, z;
};
typedef uint3 dim3;
static uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace samplegate_emulator {

typedef unsigned long long Word;

// The harness reads these exit codes, and takes what was printed as the detail.
constexpr int EXIT_BOUNDS = 86, EXIT_BARRIER = 87;
constexpr unsigned MAX_THREADS = 1024, STACK_BYTES = 256 << 10, MAX_DYNAMIC_SHARED = 228 << 10;

#if defined(__x86_64__) || !defined(__clang__)
typedef void* Context[5];
#define SAMPLEGATE_SAVE(context) __builtin_setjmp(context)
[[noreturn]] __attribute__((noinline)) static void resume(Context& context) { __builtin_longjmp(context, 1); }
#else
typedef jmp_buf Context;
#define SAMPLEGATE_SAVE(context) _setjmp(context)
[[noreturn]] static void resume(Context& context) { _longjmp(context, 1); }
#endif

struct Warp {
    unsigned alive, at_warp_op;  // masks of lanes
    unsigned partners[32];       // the mask that each waiting lane named; once it is released, who took part
    Word offered[32], exchanged[32];
};

static Context launcher, contexts[MAX_THREADS];
static Warp warps[MAX_THREADS / 32];
static unsigned lane_order[32], warp_order[MAX_THREADS / 32], warp_count, warp_turn;
static unsigned queue[32], queued, taken;
static int barrier_line;
static unsigned barrier_votes, barrier_result;
static unsigned char poison;
static const char* kernel_name;
static void (*kernel_entry)(void**);
static void** kernel_arguments;
static unsigned char* dynamic_shared;

[[noreturn]] static void fail(int code, const char* what, int first = 0, int second = 0) {
    dprintf(2, "kernel %s, block (%u, %u, %u), thread %u: ", kernel_name, blockIdx.x, blockIdx.y, blockIdx.z, threadIdx.x);
    dprintf(2, what, first, second);
    _exit(code);
}

static void enqueue(unsigned lanes) {
    queued = taken = 0;
    for (unsigned lane : lane_order) {
        queue[queued % 32] = warp_order[warp_turn] * 32 + lane;
        queued += lanes >> lane & 1;
    }
}

// Completes each warp operation that all of its lanes have reached, and returns those lanes.
static unsigned complete_warp_ops(Warp& warp) {
    unsigned released = 0;
    for (unsigned left = warp.at_warp_op; left;) {
        const unsigned lane = __builtin_ctz(left), group = warp.partners[lane] & warp.alive;
        if ((group & ~warp.at_warp_op) == 0) released |= group;
        left &= ~(group | 1u << lane);
    }
    for (unsigned lane = 0; lane < 32; ++lane)
        if (released >> lane & 1) warp.exchanged[lane] = warp.offered[lane], warp.partners[lane] &= warp.alive;
    warp.at_warp_op &= ~released;
    return released;
}

// Finds more threads to run. False once the block has ended.
__attribute__((noinline)) static bool refill() {
    Warp& warp = warps[warp_order[warp_turn]];
    if (warp.at_warp_op) {
        const unsigned released = complete_warp_ops(warp);
        if (!released) fail(EXIT_BARRIER, "a warp operation waits for lanes that never reach it");
        enqueue(released);
        return true;
    }
    for (unsigned tried = 0; tried < warp_count; ++tried) {
        if (++warp_turn == warp_count) {
            // Every thread is now at the barrier, or has ended.
            warp_turn = barrier_line = 0;
            barrier_result = barrier_votes;
            barrier_votes = 0;
        }
        if (const unsigned alive = warps[warp_order[warp_turn]].alive) {
            enqueue(alive);
            return true;
        }
    }
    return false;
}

__attribute__((noinline)) static void take_turns() {
    if (SAMPLEGATE_SAVE(contexts[threadIdx.x])) return;
    if (taken == queued && !refill()) resume(launcher);
    threadIdx.x = queue[taken++];
    resume(contexts[threadIdx.x]);
}

// Returns how many threads voted.
static inline unsigned barrier(int line, bool vote = false) {
    if (barrier_line && barrier_line != line)
        fail(EXIT_BARRIER, "threads of one block wait at different barriers, on lines %d and %d", barrier_line, line);
    barrier_line = line;
    barrier_votes += vote;
    take_turns();
    return barrier_result;
}

// Offers a value to the lanes in `mask`, and waits for theirs.
static inline const Warp& exchange(unsigned mask, Word value) {
    Warp& warp = warps[threadIdx.x / 32];
    const unsigned lane = threadIdx.x % 32;
    if (!(mask >> lane & 1)) fail(EXIT_BARRIER, "a lane is missing from the mask of its own warp operation");
    warp.partners[lane] = mask;
    warp.offered[lane] = value;
    warp.at_warp_op |= 1u << lane;
    take_turns();
    return warp;
}

static void thread_main() {
    // Staggered stacks keep the threads' frames out of each other's cache sets.
    *(volatile char*)alloca(1 + threadIdx.x % 64 * 320) = 0;
    if (!SAMPLEGATE_SAVE(contexts[threadIdx.x])) resume(launcher);
    for (;;) {
        kernel_entry(kernel_arguments);
        warps[threadIdx.x / 32].alive &= ~(1u << threadIdx.x % 32);
        take_turns();
    }
}

// Memory with an unreadable page at each end.
static unsigned char* guarded(size_t bytes) {
    const size_t page = sysconf(_SC_PAGESIZE), inner = (bytes + page - 1) / page * page;
    auto* start = (unsigned char*)mmap(0, inner + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED || mprotect(start + page, inner, PROT_READ | PROT_WRITE)) abort();
    return start + page + inner - bytes;
}

__attribute__((noinline)) static void create_thread(unsigned thread) {
    static ucontext_t start;
    getcontext(&start);
    start.uc_stack.ss_sp = guarded(STACK_BYTES);
    start.uc_stack.ss_size = STACK_BYTES;
    makecontext(&start, thread_main, 0);
    threadIdx.x = thread;
    if (!SAMPLEGATE_SAVE(launcher)) setcontext(&start);
}

// Static shared memory is this library's thread-local storage, and nothing else is.
static thread_local volatile char shared_anchor;
static unsigned char* static_shared;
static size_t static_shared_bytes;

static int find_static_shared(dl_phdr_info* module, size_t, void* anchor) {
    auto* start = (unsigned char*)module->dlpi_tls_data;
    for (int i = 0; i < module->dlpi_phnum; ++i) {
        const auto& segment = module->dlpi_phdr[i];
        if (segment.p_type == PT_TLS && start && start <= anchor && anchor < start + segment.p_memsz)
            static_shared = start, static_shared_bytes = segment.p_memsz;
    }
    return 0;
}

static void on_signal(int signal) {
    fail(EXIT_BOUNDS, signal == SIGSEGV || signal == SIGBUS
                          ? "an access outside every buffer"
                          : "an index outside an array, a misaligned access or a trap");
}

static void catch_faults() {
    static char stack[1 << 16];
    const stack_t alternate = {stack, 0, sizeof stack};
    sigaltstack(&alternate, 0);
    struct sigaction action = {};
    action.sa_handler = on_signal;
    action.sa_flags = SA_ONSTACK;
    const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP};
    for (int signal : signals) sigaction(signal, &action, 0);
}

// Order 0 is forward and 1 is reversed. Any other is the seed of a shuffle.
static void arrange(unsigned* items, size_t count, Word order) {
    for (size_t i = 0; i < count; ++i) items[i] = order == 1 ? count - 1 - i : i;
    Word state = order * 0x9E3779B97F4A7C15ull;
    for (size_t i = count; order > 1 && i > 1; --i) {
        state = state * 6364136223846793005ull + 1442695040888963407ull;
        const size_t other = (state >> 33) % i;
        const unsigned moved = items[other];
        items[other] = items[i - 1];
        items[i - 1] = moved;
    }
}

__attribute__((noinline)) static void run_block(Word order) {
    warp_count = (blockDim.x + 31) / 32;
    arrange(warp_order, warp_count, order);
    arrange(lane_order, 32, order);
    for (unsigned warp = 0; warp < warp_count; ++warp) {
        const unsigned lanes = blockDim.x - warp * 32;
        warps[warp].alive = lanes >= 32 ? ~0u : (1u << lanes) - 1;
    }
    warp_turn = barrier_line = barrier_votes = 0;
    enqueue(warps[warp_order[0]].alive);
    threadIdx.x = queue[taken++];
    if (!SAMPLEGATE_SAVE(launcher)) resume(contexts[threadIdx.x]);
}

// `shape` is the grid, the threads of a block, and the bytes of dynamic shared memory.
static void launch(const char* name, void (*entry)(void**), const unsigned* shape, void** arguments, Word order, unsigned char fill) {
    static unsigned created;
    static unsigned char* const shared_end = guarded(MAX_DYNAMIC_SHARED) + MAX_DYNAMIC_SHARED;
    if (!created) {
        catch_faults();
        shared_anchor = 0;
        dl_iterate_phdr(find_static_shared, (void*)&shared_anchor);
    }
    kernel_name = name, kernel_entry = entry, kernel_arguments = arguments, poison = fill;
    gridDim = {shape[0], shape[1], shape[2]};
    blockDim = {shape[3], 1, 1};
    while (created < blockDim.x) create_thread(created++);
    dynamic_shared = shared_end - (shape[4] + 15) / 16 * 16;

    const size_t blocks = (size_t)gridDim.x * gridDim.y * gridDim.z;
    auto* block_order = (unsigned*)malloc(blocks * sizeof(unsigned));
    arrange(block_order, blocks, order);
    for (size_t turn = 0; turn < blocks; ++turn) {
        const unsigned block = block_order[turn];
        blockIdx = {block % gridDim.x, block / gridDim.x % gridDim.y, block / gridDim.x / gridDim.y};
        memset(static_shared, poison, static_shared_bytes);
        memset(dynamic_shared, poison, shared_end - dynamic_shared);
        run_block(order > 1 ? order + turn : order);
    }
    free(block_order);
}

template <class Call>
static void enter(void (*kernel)(Call), void** arguments) {
    static_assert(sizeof(Call) == 104, "a kernel takes the documented struct Call, by value");
    kernel(*(Call*)arguments[0]);
}

template <class Call, class Plan>
static void enter(void (*kernel)(Call, Plan*), void** arguments) {
    static_assert(sizeof(Call) == 104 && sizeof(Plan) == 4624, "plan takes the documented structs Call and Plan");
    kernel(*(Call*)arguments[0], *(Plan**)arguments[1]);
}

}  // namespace samplegate_emulator
