#include "sfumato/formats/libraries.h"

#include <curl/curl.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <gnu/libc-version.h>
#include <lmdb.h>
#include <oneapi/dnnl/dnnl_common.h>
#include <oneapi/tbb/version.h>
#include <openssl/crypto.h>
#include <unicode/uversion.h>
#include <vips/vips.h>
#include <zlib.h>

namespace sfumato {
namespace {

template <class Function>
LoadedLibrary library(std::string name, std::string version, Function* function) {
  return {std::move(name), std::move(version),
          library_holding(reinterpret_cast<const void*>(function))};
}

std::string dotted(int major, int minor, int patch) {
  return fmt::format("{}.{}.{}", major, minor, patch);
}

}  // namespace

std::filesystem::path library_holding(const void* address) {
  Dl_info found{};
  return dladdr(address, &found) != 0 ? std::filesystem::weakly_canonical(found.dli_fname) : "";
}

std::vector<LoadedLibrary> loaded_libraries() {
  const dnnl_version_t& dnnl = *dnnl_version();
  UVersionInfo icu{};
  u_getVersion(icu);
  int major = 0;
  int minor = 0;
  int patch = 0;
  mdb_version(&major, &minor, &patch);
  return {library("glibc", gnu_get_libc_version(), gnu_get_libc_version),
          library("oneDNN", dotted(dnnl.major, dnnl.minor, dnnl.patch), dnnl_version),
          library("oneTBB", TBB_runtime_version(), TBB_runtime_version),
          library("libvips", vips_version_string(), vips_version_string),
          library("libcurl", curl_version_info(CURLVERSION_NOW)->version, curl_version_info),
          library("OpenSSL", OpenSSL_version(OPENSSL_VERSION_STRING), OpenSSL_version),
          library("ICU", dotted(icu[0], icu[1], icu[2]), u_getVersion),
          library("LMDB", dotted(major, minor, patch), mdb_version),
          library("zlib", zlibVersion(), zlibVersion)};
}

}  // namespace sfumato
