// Whether a parameter of a standalone kernel can take its argument. The arguments are a compiler.standalone.Requirement.
#pragma once

namespace warpmill {

template <class T> struct kind_of { static constexpr char kind = 's'; static constexpr int size = sizeof(T); };
template <class T> struct kind_of<const T> : kind_of<T> { };
template <class T> struct kind_of<T*> { static constexpr char kind = 'p'; static constexpr int size = 0; };
template <> struct kind_of<void> { static constexpr char kind = 's'; static constexpr int size = 1; };
#define WARPMILL_KIND(letter, T) \
    template <> struct kind_of<T> { static constexpr char kind = letter; static constexpr int size = sizeof(T); };
#define WARPMILL_INTEGERS(T) WARPMILL_KIND('i', signed T) WARPMILL_KIND('i', unsigned T)
WARPMILL_KIND('f', float) WARPMILL_KIND('f', double) WARPMILL_KIND('i', bool) WARPMILL_KIND('i', char)
WARPMILL_INTEGERS(char) WARPMILL_INTEGERS(short) WARPMILL_INTEGERS(int) WARPMILL_INTEGERS(long)
WARPMILL_INTEGERS(long long)

template <class T> struct cell_of { static constexpr char kind = 'p'; static constexpr int size = 1; };
template <class T> struct cell_of<T*> : kind_of<T> { };

// A length is passed in eight bytes, of which a narrower integer reads the first.
template <class T, char, int, int> constexpr bool is_length = kind_of<T>::kind == 'i';

template <class T, char kind, int number_size, int size>
constexpr bool is_value
    = kind_of<T>::size == size && (kind_of<T>::kind == 's' || (kind_of<T>::kind == kind && number_size == size));

// It may point at whole cells, at their numbers, or at a struct such as float4 that spans several.
template <class T, char kind, int number_size, int size, char own_kind = cell_of<T>::kind, int own = cell_of<T>::size>
constexpr bool is_pointer = own_kind == 's' || (kind == 's' && own_kind != 'p')
    ? size % (own ? own : 1) == 0 || own % size == 0
    : own_kind == kind && own == number_size;

}
