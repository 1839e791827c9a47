// The part of CUDA C++ that the emulator supports. What is absent here fails to compile, by name.

#include <math.h>

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __restrict__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ thread_local
// NVRTC has neither, so code that used them would pass here and then fail to compile for the GPU.
#undef INFINITY
#undef NAN

constexpr int warpSize = 32;

#define SAMPLEGATE_VECTORS(name, T)                                          \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                       \
    struct alignas(4 * sizeof(T) > 16 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; }; \
    static inline name##2 make_##name##2(T x, T y) { return {x, y}; }        \
    static inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
SAMPLEGATE_VECTORS(float, float)
SAMPLEGATE_VECTORS(double, double)
SAMPLEGATE_VECTORS(int, int)
SAMPLEGATE_VECTORS(uint, unsigned)
SAMPLEGATE_VECTORS(uchar, unsigned char)
SAMPLEGATE_VECTORS(longlong, long long)
SAMPLEGATE_VECTORS(ulonglong, unsigned long long)

namespace samplegate_emulator {

template <class To, class From>
static inline To bits_as(From from) {
    To to = To();
    memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}

template <class T>
struct Same {
    typedef T Type;
};

// A lane that takes no part gives an undefined value on a GPU, and poison here.
template <class T>
static inline T shuffle(unsigned mask, T value, unsigned source) {
    static_assert(sizeof(T) <= sizeof(Word), "a shuffle moves at most 8 bytes");
    const Warp& warp = exchange(mask, bits_as<Word>(value));
    return bits_as<T>(warp.partners[threadIdx.x % 32] >> source & 1 ? warp.exchanged[source] : poison * 0x0101010101010101ull);
}

template <class T, class Fold>
static inline unsigned fold_lanes(unsigned mask, T value, unsigned result, Fold fold) {
    const Warp& warp = exchange(mask, bits_as<Word>(value));
    for (unsigned lane = 0; lane < 32; ++lane)
        if (warp.partners[threadIdx.x % 32] >> lane & 1) result = fold(result, bits_as<T>(warp.exchanged[lane]), lane);
    return result;
}

// A GPU saturates where C++ leaves the conversion undefined.
template <class To>
static inline To saturate(double value) {
    constexpr bool is_signed = To(-1) < 0;
    constexpr To most = is_signed ? To(~0ull >> (65 - 8 * sizeof(To))) : To(-1), least = is_signed ? To(-most - 1) : 0;
    if (value != value) return sizeof(To) == 8 ? To(1ull << 63) : 0;
    return value >= (double)most ? most : value <= (double)least ? least : (To)value;
}

}  // namespace samplegate_emulator

// Barriers and warp operations
static inline void __syncthreads(int line = __builtin_LINE()) { samplegate_emulator::barrier(line); }
static inline int __syncthreads_count(int vote, int line = __builtin_LINE()) { return samplegate_emulator::barrier(line, vote); }
static inline int __syncthreads_or(int vote, int line = __builtin_LINE()) { return __syncthreads_count(vote, line) > 0; }
static inline int __syncthreads_and(int vote, int line = __builtin_LINE()) { return __syncthreads_count(!vote, line) == 0; }
static inline void __syncwarp(unsigned mask = ~0u) { samplegate_emulator::exchange(mask, 0); }
static inline void __threadfence() {}
static inline void __threadfence_block() {}
static inline void __threadfence_system() {}
static inline void __trap() { __builtin_trap(); }

#define SAMPLEGATE_SHUFFLE(name, source)                                          \
    template <class T>                                                            \
    static inline T name(unsigned mask, T value, unsigned n, unsigned width = 32) { \
        const unsigned lane = threadIdx.x % 32, first = lane & ~(width - 1);      \
        return samplegate_emulator::shuffle(mask, value, source);                 \
    }
SAMPLEGATE_SHUFFLE(__shfl_sync, first + n % width)
SAMPLEGATE_SHUFFLE(__shfl_up_sync, lane >= first + n ? lane - n : lane)
SAMPLEGATE_SHUFFLE(__shfl_down_sync, lane + n < first + width ? lane + n : lane)
SAMPLEGATE_SHUFFLE(__shfl_xor_sync, (lane ^ n) < first + width ? lane ^ n : lane)

#define SAMPLEGATE_FOLD(name, Result, start, step)                                                    \
    template <class T>                                                                                \
    static inline Result name(unsigned mask, T own) {                                                 \
        return samplegate_emulator::fold_lanes(mask, own, start, [=](Result sum, T other, unsigned lane) -> Result { return step; }); \
    }
SAMPLEGATE_FOLD(__ballot_sync, unsigned, 0, sum | (unsigned)(other != 0) << lane)
SAMPLEGATE_FOLD(__match_any_sync, unsigned, 0, sum | (unsigned)(other == own) << lane)
SAMPLEGATE_FOLD(__any_sync, int, 0, sum || other)
SAMPLEGATE_FOLD(__all_sync, int, 1, sum && other)
SAMPLEGATE_FOLD(__reduce_add_sync, T, 0, sum + other)
SAMPLEGATE_FOLD(__reduce_min_sync, T, own, other < sum ? other : sum)
SAMPLEGATE_FOLD(__reduce_max_sync, T, own, other > sum ? other : sum)
SAMPLEGATE_FOLD(__reduce_or_sync, T, own, sum | other)
SAMPLEGATE_FOLD(__reduce_and_sync, T, own, sum & other)

// Threads never run at once, so plain code is atomic.
#define SAMPLEGATE_ATOMIC(name, result)                                               \
    template <class T>                                                                \
    static inline T name(T* address, typename samplegate_emulator::Same<T>::Type value) { \
        const T old = *address;                                                       \
        *address = result;                                                            \
        return old;                                                                   \
    }
SAMPLEGATE_ATOMIC(atomicAdd, old + value)
SAMPLEGATE_ATOMIC(atomicSub, old - value)
SAMPLEGATE_ATOMIC(atomicExch, value)
SAMPLEGATE_ATOMIC(atomicMin, value < old ? value : old)
SAMPLEGATE_ATOMIC(atomicMax, value > old ? value : old)
SAMPLEGATE_ATOMIC(atomicAnd, old & value)
SAMPLEGATE_ATOMIC(atomicOr, old | value)
SAMPLEGATE_ATOMIC(atomicXor, old ^ value)
SAMPLEGATE_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
SAMPLEGATE_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)
template <class T>
static inline T atomicCAS(T* address, typename samplegate_emulator::Same<T>::Type expected, typename samplegate_emulator::Same<T>::Type value) {
    return atomicExch(address, *address == expected ? value : *address);
}

template <class T> static inline T __ldg(const T* address) { return *address; }
template <class T> static inline T __ldcg(const T* address) { return *address; }
template <class T> static inline T __ldcs(const T* address) { return *address; }

// Arithmetic. As on a GPU, min and max of floats ignore a NaN.
template <class A, class B>
static inline auto min(A a, B b) -> decltype(a + b) {
    const decltype(a + b) x = a, y = b;
    return y < x || x != x ? y : x;
}
template <class A, class B>
static inline auto max(A a, B b) -> decltype(a + b) {
    const decltype(a + b) x = a, y = b;
    return y > x || x != x ? y : x;
}
#define fminf(a, b) min((float)(a), (float)(b))
#define fmaxf(a, b) max((float)(a), (float)(b))
// The C library is ten times slower when a result underflows, as it does for most tokens of a peaked row.
static inline float samplegate_expf(float x) { return x < -104.0f ? 0.0f : expf(x); }
#define expf samplegate_expf
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __powf powf
#define __fmaf_rn fmaf
#define __fsqrt_rn sqrtf
static inline float rsqrtf(float x) { return 1.0f / sqrtf(x); }
static inline float __frcp_rn(float x) { return 1.0f / x; }
static inline float __fadd_rn(float x, float y) { return x + y; }
static inline float __fsub_rn(float x, float y) { return x - y; }
static inline float __fmul_rn(float x, float y) { return x * y; }
static inline float __fdiv_rn(float x, float y) { return x / y; }
static inline float __fdividef(float x, float y) { return x / y; }
static inline float __saturatef(float x) { return min(max(x, 0.0f), 1.0f); }

static inline int __popc(unsigned x) { return __builtin_popcount(x); }
static inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
static inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
static inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
static inline int __ffs(int x) { return __builtin_ffs(x); }
static inline int __ffsll(long long x) { return __builtin_ffsll(x); }
static inline unsigned __umulhi(unsigned x, unsigned y) { return (unsigned long long)x * y >> 32; }
static inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) { return (unsigned __int128)x * y >> 64; }
static inline unsigned __brev(unsigned x) {
    unsigned reversed = 0;
    for (int bit = 0; bit < 32; ++bit) reversed |= (x >> bit & 1) << (31 - bit);
    return reversed;
}

static inline float __int_as_float(int x) { return samplegate_emulator::bits_as<float>(x); }
static inline float __uint_as_float(unsigned x) { return samplegate_emulator::bits_as<float>(x); }
static inline int __float_as_int(float x) { return samplegate_emulator::bits_as<int>(x); }
static inline unsigned __float_as_uint(float x) { return samplegate_emulator::bits_as<unsigned>(x); }
static inline double __longlong_as_double(long long x) { return samplegate_emulator::bits_as<double>(x); }
static inline long long __double_as_longlong(double x) { return samplegate_emulator::bits_as<long long>(x); }

#define SAMPLEGATE_CONVERSIONS(name, T)                                                              \
    static inline T __float2##name##_rn(float x) { return samplegate_emulator::saturate<T>(rintf(x)); }   \
    static inline T __float2##name##_rz(float x) { return samplegate_emulator::saturate<T>(x); }          \
    static inline T __float2##name##_rd(float x) { return samplegate_emulator::saturate<T>(floorf(x)); }  \
    static inline T __float2##name##_ru(float x) { return samplegate_emulator::saturate<T>(ceilf(x)); }   \
    static inline T __double2##name##_rn(double x) { return samplegate_emulator::saturate<T>(rint(x)); }  \
    static inline T __double2##name##_rz(double x) { return samplegate_emulator::saturate<T>(x); }        \
    static inline T __double2##name##_rd(double x) { return samplegate_emulator::saturate<T>(floor(x)); } \
    static inline T __double2##name##_ru(double x) { return samplegate_emulator::saturate<T>(ceil(x)); }  \
    static inline float __##name##2float_rn(T x) { return (float)x; }                                \
    static inline double __##name##2double_rn(T x) { return (double)x; }
SAMPLEGATE_CONVERSIONS(int, int)
SAMPLEGATE_CONVERSIONS(uint, unsigned)
SAMPLEGATE_CONVERSIONS(ll, long long)
SAMPLEGATE_CONVERSIONS(ull, unsigned long long)
