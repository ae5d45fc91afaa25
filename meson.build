project(
  'mimolearn', 'c', 'cython',
  version: '0.2.0',
  meson_version: '>=1.2',
  default_options: ['buildtype=release', 'c_std=c11'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')
cython = meson.get_compiler('cython').cmd_array()

wanted_flags = [
  # Neither changes a result; without them loops that hold sqrt or a comparison stay scalar.
  '-fno-math-errno',
  '-fno-trapping-math',
  '-ffp-contract=fast',
  # Cython has no restrict, so GCC must be allowed to test many arrays for overlap at run time.
  '--param=vect-max-version-for-alias-checks=40',
  # Jamming two passes over some lanes together leaves them scalar.
  '-fno-loop-unroll-and-jam',
  # Lanes that are cleared by memset stay in memory, not in registers.
  '-fno-tree-loop-distribute-patterns',
  # GCC would unroll a loop over 16 lanes before it tries to vectorise it, and then fail to.
  '--param=max-completely-peel-times=7',
]
common_flags = []
if cc.get_argument_syntax() == 'gcc'
  common_flags = cc.get_supported_arguments(wanted_flags)
elif cc.get_id() == 'clang-cl'
  foreach flag : wanted_flags
    common_flags += cc.get_supported_arguments('/clang:' + flag)
  endforeach
endif

# The checked build also tries the plain numbers that MSVC gets in place of vectors.
builds = {'baseline': get_option('bounds_checks') ? ['-DNO_VECTORS'] : []}
if host_machine.cpu_family() == 'x86_64'
  # Named one by one, because pyx/common/cpu.pyx must test for exactly these.
  avx2 = cc.get_argument_syntax() == 'msvc' ? ['/arch:AVX2'] : ['-mavx2', '-mfma']
  if host_machine.system() != 'windows'
    avx512 = avx2 + ['-mavx512f', '-mavx512dq', '-mavx512vl', '-mavx512bw']
    avx512 += cc.get_supported_arguments('-mprefer-vector-width=512')
    builds += {'avx2': avx2, 'avx512': avx512}
  elif cc.get_id() != 'gcc'
    builds += {'avx2': avx2}
  elif cc.has_argument('-Wa,-muse-unaligned-vector-move')
    # GCC spills vectors to a stack that it cannot align on Windows (its bug 54412).
    builds += {'avx2': avx2 + ['-Wa,-muse-unaligned-vector-move']}
  endif
endif

if get_option('only_build') != 'all'
  builds = {get_option('only_build'): builds[get_option('only_build')]}
endif

cython_flags = [
  '-I', meson.current_source_dir() / 'pyx',
  '-X', 'boundscheck=' + (get_option('bounds_checks') ? 'True' : 'False'),
  '-X', 'wraparound=False,cdivision=True,initializedcheck=False,language_level=3',
]

# Memoryviews and the like are compiled once, here, and not into every family and build.
shared = 'mimolearn._kernels.shared'
py.extension_module(
  'shared',
  custom_target(
    output: 'shared.c',
    command: [cython, '--generate-shared=@OUTPUT@'],
  ),
  subdir: 'mimolearn/_kernels',
  install: true,
)

foreach family : ['common', 'narrowband', 'ofdm', 'positioning']
  translation = custom_target(
    input: 'pyx' / family / family + '.pyx',
    output: family + '.c',
    depfile: family + '.c.dep',
    command: [
      cython, cython_flags, '--depfile', '--shared=' + shared,
      '--module-name=mimolearn._kernels.' + family, '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
  # The builds compile the same C. Only the entry point, which Python finds by name, differs.
  foreach build, flags : builds
    name = family + '_' + build
    py.extension_module(
      name,
      translation,
      c_args: common_flags + flags + [f'-DPyInit_@family@=PyInit_@name@'],
      dependencies: cc.find_library('m', required: false),
      subdir: 'mimolearn/_kernels',
      install: true,
    )
  endforeach
endforeach

py.extension_module(
  'cpu',
  'pyx/common/cpu.pyx',
  c_args: '-DCOMPILED_BUILDS="@0@"'.format(','.join(builds.keys())),
  subdir: 'mimolearn/_kernels',
  install: true,
)

install_subdir('src/mimolearn', install_dir: py.get_install_dir(), install_tag: 'python-runtime')
