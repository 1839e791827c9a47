// Prepended to each instrumented C++ or CUDA file. On the device a probe is an instruction of the PTX
// executor, and on the host it calls a hook that the worker sets. In a constant expression it does nothing.
#ifndef SAMPLEGATE_PROBES
#define SAMPLEGATE_PROBES
#if defined(__CUDACC__) || defined(__CUDACC_RTC__)
#define SAMPLEGATE_PROBE __host__ __device__ __forceinline__
#else
#define SAMPLEGATE_PROBE inline
#endif
#ifndef __CUDA_ARCH__
extern "C" {
__attribute__((weak, visibility("default"))) void (*samplegate_probe_hook)(unsigned, int, double, double);
}
#endif

namespace samplegate_probes {

// Non-numeric operands get the largest distance, so that real operands always count as closer.
constexpr double UNKNOWN = 1e300;

template <int ID>
SAMPLEGATE_PROBE void record(bool outcome, double left, double right) {
#ifdef __CUDA_ARCH__
    asm volatile("probe %0, %1, %2, %3;" ::"n"(ID), "r"((int)outcome), "d"(left), "d"(right));
#else
    if (samplegate_probe_hook) samplegate_probe_hook(ID, outcome, left, right);
#endif
}

template <int ID>
SAMPLEGATE_PROBE void record(bool outcome) {
#ifdef __CUDA_ARCH__
    asm volatile("probe %0, %1;" ::"n"(ID), "r"((int)outcome));
#else
    record<ID>(outcome, -UNKNOWN, UNKNOWN);
#endif
}

template <int ID, class... Operands>
SAMPLEGATE_PROBE constexpr bool test(bool outcome, Operands... operands) {
    if (!__builtin_is_constant_evaluated()) record<ID>(outcome, operands...);
    return outcome;
}

template <int ID>
SAMPLEGATE_PROBE constexpr void at() {
    test<ID>(true);
}

template <class T> struct Kind { static constexpr bool is_number = false, is_class = __is_class(T); };
template <class T> struct Kind<T&> : Kind<T> {};
template <class T> struct Kind<const T> : Kind<T> {};
template <class T> struct Kind<volatile T> : Kind<T> {};
template <class T> struct Kind<const volatile T> : Kind<T> {};
#define SAMPLEGATE_NUMBER(T) \
    template <> struct Kind<T> { static constexpr bool is_number = true, is_class = false; };
SAMPLEGATE_NUMBER(char) SAMPLEGATE_NUMBER(signed char) SAMPLEGATE_NUMBER(unsigned char)
SAMPLEGATE_NUMBER(short) SAMPLEGATE_NUMBER(unsigned short) SAMPLEGATE_NUMBER(int) SAMPLEGATE_NUMBER(unsigned)
SAMPLEGATE_NUMBER(long) SAMPLEGATE_NUMBER(unsigned long) SAMPLEGATE_NUMBER(long long)
SAMPLEGATE_NUMBER(unsigned long long) SAMPLEGATE_NUMBER(float) SAMPLEGATE_NUMBER(double)

template <bool HOLDS, class T> struct When {};
template <class T> struct When<true, T> { using Type = T; };

template <class T>
SAMPLEGATE_PROBE constexpr double number(const T& value) {
    if constexpr (Kind<T>::is_number || __is_enum(T)) return (double)value;
    else return UNKNOWN;
}

// `left<ID>(a) < b` is `a < b`, and records both operands where `a` is a number.
template <int ID, class T>
struct Left {
    T value;
#define SAMPLEGATE_COMPARE(op)                                          \
    template <class U>                                                  \
    SAMPLEGATE_PROBE constexpr bool operator op(U right) const {        \
        return test<ID>(value op right, (double)value, number(right));  \
    }
    SAMPLEGATE_COMPARE(<) SAMPLEGATE_COMPARE(<=) SAMPLEGATE_COMPARE(>) SAMPLEGATE_COMPARE(>=)
    SAMPLEGATE_COMPARE(==) SAMPLEGATE_COMPARE(!=)
};

template <int ID, class T>
SAMPLEGATE_PROBE constexpr typename When<Kind<T>::is_number, Left<ID, T>>::Type left(T value) {
    return {value};
}

// By value, since device code may not take a reference to a constant of the host.
template <int ID, class T>
SAMPLEGATE_PROBE constexpr typename When<!Kind<T>::is_number && !Kind<T>::is_class, T>::Type left(T value) {
    return value;
}

template <int ID, class T>
SAMPLEGATE_PROBE constexpr typename When<Kind<T>::is_class, T&&>::Type left(T&& value) {
    return static_cast<T&&>(value);
}

}  // namespace samplegate_probes
#endif
#line 1
