// What every kernel shares. `real` is defined before this text.
//
// Threads never cooperate: each owns its outputs and sums in a fixed order. So results repeat bit
// for bit, and the same source runs on a host as a plain loop. Every size and offset has 64 bits.

typedef long long i64;
typedef unsigned int u32;

#define KERNEL extern "C" __global__ void
#define INLINE __device__ __forceinline__
#define ONLY __restrict__

struct alignas(2 * sizeof(real)) cplx {
    real re, im;
};

INLINE cplx operator+(cplx a, cplx b) { return {a.re + b.re, a.im + b.im}; }
INLINE cplx operator-(cplx a, cplx b) { return {a.re - b.re, a.im - b.im}; }
INLINE cplx operator*(cplx a, real b) { return {a.re * b, a.im * b}; }
INLINE cplx operator*(cplx a, cplx b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
INLINE void operator+=(cplx& a, cplx b) { a = a + b; }
INLINE cplx conj(cplx a) { return {a.re, -a.im}; }
INLINE cplx times_i(cplx a) { return {-a.im, a.re}; }

INLINE float square_root(float x) { return sqrtf(x); }
INLINE double square_root(double x) { return sqrt(x); }
INLINE float sigmoid(float x) { return 1 / (1 + expf(-x)); }
INLINE double sigmoid(double x) { return 1 / (1 + exp(-x)); }
INLINE i64 magnitude(i64 k) { return k < 0 ? -k : k; }
INLINE i64 lesser(i64 a, i64 b) { return a < b ? a : b; }

// This thread's number, from which its indices are taken, the fastest first.
struct Thread {
    i64 rest;
    INLINE Thread() : rest(i64(blockIdx.x) * blockDim.x + threadIdx.x) {}
    INLINE i64 take(i64 size) {
        const i64 whole = rest;
        rest /= size;
        return whole - rest * size;
    }
};
