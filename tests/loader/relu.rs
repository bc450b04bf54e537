// Runs examples/relu-tvm-ffi from the folder or wheel that is named.
use std::ffi::{c_void, CStr, CString};
use std::os::raw::c_char;
use std::ptr::{null, null_mut};

// The first fields of kernmill_error, and all those of the others.
#[repr(C)]
struct Error(i32, *const c_char);
#[repr(C)]
struct Function(*const c_void, *mut c_void);
#[repr(C)]
struct Tensor(*mut f32, [i32; 2], i32, u8, u8, u16, *const i64, *const i64, u64);
#[repr(C)]
struct Value(i32, u32, *const Tensor);

#[link(name = "kernmill")]
extern "C" {
    fn kernmill_load(source: *const c_char, options: *const *const c_char, kernel: *mut *mut c_void) -> *mut Error;
    fn kernmill_get_function(kernel: *mut c_void, name: *const c_char, function: *mut Function) -> *mut Error;
    fn kernmill_call(function: *const Function, args: *const Value, count: i32, result: *mut Value) -> *mut Error;
    fn kernmill_kernel_free(kernel: *mut c_void);
    fn kernmill_error_free(error: *mut Error);
}

unsafe fn check(error: *mut Error) -> Result<(), String> {
    if error.is_null() {
        return Ok(());
    }
    let message = CStr::from_ptr((*error).1).to_string_lossy().into_owned();
    kernmill_error_free(error);
    Err(message)
}

fn main() -> Result<(), String> {
    let source = CString::new(std::env::args().nth(1).ok_or("name a kernel")?).unwrap();
    let (mut x, mut y) = ([-1.0, 2.0, -3.0, 4.0], [9.0; 4]);
    let (size, stride) = (4, 1);
    // On CPU 0, with one dimension of 32-bit floats.
    let view = |data| Tensor(data, [1, 0], 1, 2, 32, 1, &size, &stride, 0);
    let (output, input) = (view(y.as_mut_ptr()), view(x.as_mut_ptr()));
    let args = [Value(7, 0, &output), Value(7, 0, &input)];
    let (mut kernel, mut relu) = (null_mut(), Function(null(), null_mut()));
    unsafe {
        check(kernmill_load(source.as_ptr(), null(), &mut kernel))?;
        check(kernmill_get_function(kernel, b"relu\0".as_ptr().cast(), &mut relu))?;
        kernmill_kernel_free(kernel);
        check(kernmill_call(&relu, args.as_ptr(), 2, null_mut()))?;
    }
    println!("{} {} {} {}", y[0], y[1], y[2], y[3]);
    Ok(())
}
