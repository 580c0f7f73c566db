//! Internal to slowcall: the `#[profile]` attribute.

#![forbid(unsafe_code)]

use proc_macro::TokenStream;
use proc_macro2::{Group, Span, TokenTree};
use quote::{format_ident, quote};
use syn::{ItemFn, LitStr, ReturnType, parse_macro_input};

/// Documented where `slowcall` exports it.
#[proc_macro_attribute]
pub fn profile(options: TokenStream, function: TokenStream) -> TokenStream {
    let (mut name, mut describe) = (None::<LitStr>, None::<LitStr>);
    let parser = syn::meta::parser(|option| {
        let place = match option.path.get_ident().map(ToString::to_string).as_deref() {
            Some("name") => &mut name,
            Some("describe") => &mut describe,
            _ => return Err(option.error("expected `name = \"...\"` or `describe = \"...\"`")),
        };
        *place = Some(option.value()?.parse()?);
        Ok(())
    });
    parse_macro_input!(options with parser);
    let function = parse_macro_input!(function as ItemFn);
    expand(function, name, describe).unwrap_or_else(syn::Error::into_compile_error).into()
}

fn expand(function: ItemFn, name: Option<LitStr>, describe: Option<LitStr>) -> syn::Result<proc_macro2::TokenStream> {
    let ItemFn { attrs, vis, sig, block } = function;
    if let Some(keyword) = sig.constness {
        return Err(syn::Error::new(keyword.span, "a const fn can't be profiled; profile its caller"));
    }
    let frame = match name {
        Some(name) => quote!(::slowcall::Frame::new(#name)),
        None => quote!(::slowcall::Frame::of_function({
            fn marker() {}
            || ::core::any::type_name_of_val(&marker)
        })),
    };
    let description = describe.as_ref().map(description).transpose()?;
    let description = description.unwrap_or_else(|| quote!(::slowcall::__private::no_description));
    let statements = &block.stmts;
    let body = if sig.asyncness.is_some() {
        // Naming the result's type lets `?` and `return` coerce as they did, unless that type can't be named.
        let hint = match &sig.output {
            ReturnType::Type(_, kind)
                if !quote!(#kind).to_string().split(|c: char| !c.is_alphanumeric()).any(|word| word == "impl") =>
            {
                quote!(if let ::core::option::Option::Some(never) = ::core::option::Option::None::<#kind> { return never; })
            }
            _ => quote!(),
        };
        quote! {
            let __slowcall_description = #description;
            __SLOWCALL_FRAME.future(async move { #hint #(#statements)* }).describe(__slowcall_description).await
        }
    } else {
        quote! {
            let __slowcall_guard = __SLOWCALL_FRAME.enter().describe(#description);
            #(#statements)*
        }
    };
    Ok(quote! {
        #(#attrs)* #vis #sig {
            static __SLOWCALL_FRAME: ::slowcall::Frame = #frame;
            #body
        }
    })
}

/// A closure that formats copies of the holes' values, so that the function is still free to move its arguments.
fn description(template: &LitStr) -> syn::Result<proc_macro2::TokenStream> {
    let error = |message: &str| syn::Error::new(template.span(), message);
    let (text, mut format, mut values) = (template.value(), String::new(), Vec::new());
    let mut rest = text.as_str();
    while let Some((before, after)) = rest.split_once('{') {
        format += before;
        if let Some(after) = after.strip_prefix('{') {
            (format, rest) = (format + "{{", after);
            continue;
        }
        let (hole, after) =
            after.split_once('}').ok_or_else(|| error("a `{` is never closed; write `{{` for the character"))?;
        let (value, style) = hole.rsplit_once(':').filter(|(value, _)| !value.ends_with(':')).unwrap_or((hole, ""));
        let value: syn::Expr =
            syn::parse_str(value).map_err(|_| error("each hole needs an expression, as in {order.id}"))?;
        values.push(at_span(quote!(#value), template.span()));
        (format, rest) = (format!("{format}{{:{style}}}"), after);
    }
    let format = format + rest;
    let names: Vec<_> = (0..values.len()).map(|index| format_ident!("value{index}")).collect();
    Ok(quote!({
        let copies = ::slowcall::is_enabled().then(|| (#(::core::clone::Clone::clone(&(#values)),)*));
        move || copies.map(|(#(#names,)*)| ::std::format!(#format, #(#names),*)).unwrap_or_default()
    }))
}

/// Makes names resolve where the template was written, `self` among them.
fn at_span(tokens: proc_macro2::TokenStream, span: Span) -> proc_macro2::TokenStream {
    let moved = |mut token: TokenTree| {
        if let TokenTree::Group(group) = &token {
            token = Group::new(group.delimiter(), at_span(group.stream(), span)).into();
        }
        token.set_span(span);
        token
    };
    tokens.into_iter().map(moved).collect()
}
